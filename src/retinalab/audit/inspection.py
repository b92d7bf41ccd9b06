"""Auditing a dataset by itself. Images and folds that would stop a run are findings here."""

from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from retinalab.audit.checks import Audit, audit
from retinalab.audit.files import unreadable
from retinalab.audit.finding import COLUMNS, Finding
from retinalab.audit.folds import on_both_sides
from retinalab.audit.gallery import galleries
from retinalab.data.module import RetinaData
from retinalab.data.parallel import refuse_unusable
from retinalab.data.splits import Plan, Split
from retinalab.data.survey import Survey
from retinalab.data.tables import write_table
from retinalab.errors import InputError, without_examples
from retinalab.evaluation.pages import write_page
from retinalab.evaluation.terminal import print_table
from retinalab.evaluation.wording import cue_rows
from retinalab.files import write_json
from retinalab.settings import settings

_MOST_GROUPS = 60


@settings
class Inspection:
    data: RetinaData
    split: Split
    cache_dir: Path
    report_images: bool


def inspect(inspection: Inspection, folder: Path) -> None:
    data = inspection.data
    data.choose_task(masks=not data.tasks or (data.task in data.mask_tasks and data.task not in data.tasks))
    data.load(inspection.cache_dir)
    findings, survey = _set_aside_unreadable(data, inspection.cache_dir)
    data.samples = data.samples.joined(survey.lookalikes())
    plan = _plan(data, inspection.split, findings)
    found = audit(data, survey, plan, dict(_other_gradings(data)))
    _publish(inspection, Audit(findings + found.findings, found.strengths), folder)


def _set_aside_unreadable(data: RetinaData, cache_dir: Path) -> tuple[list[Finding], Survey]:
    samples = data.samples
    problems = Survey(samples, cache_dir).fill()
    if len(problems) == len(samples):
        refuse_unusable(problems.values(), len(samples), "images")
    # Two empty files are identical, but that does not make their patients one.
    data.samples = samples.take(np.setdiff1d(np.arange(len(samples)), list(problems))).regrouped()
    return list(unreadable(samples, problems)), Survey(data.samples, cache_dir)


def _plan(data: RetinaData, split: Split, findings: list[Finding]) -> Plan | None:
    """The folds of a run; or None, with the reason added to `findings`."""
    samples = data.samples
    outcome = "With split=official, only their images on the tested side are kept."
    findings += on_both_sides(samples, [samples.table.split.to_numpy()], "the official split", outcome)
    if leaks := list(on_both_sides(samples, split.given_roles(samples), "your folds", "A run refuses these folds.")):
        findings += leaks
        return None
    try:
        return data.usable_part(split.plan(samples))
    except InputError as error:
        findings.append(Finding("The folds cannot be made", f"A run would be refused. {error}"))
        return None


def _other_gradings(data: RetinaData) -> Iterator[tuple[str, pd.Series]]:
    """By id, the labels of whatever else the dataset grades."""
    if data.reads_masks or data.shuffle_labels:
        return
    measures = {data.tasks[data.task].measure}
    for task, scale in data.tasks.items():
        if scale.measure not in measures:
            measures.add(scale.measure)
            other = copy(data)
            other.task = task
            with suppress(InputError):  # this copy of the dataset lacks them
                labels = other.read(other.files()).set_index("id").label
                yield task, labels[labels != ""]


def _publish(inspection: Inspection, found: Audit, folder: Path) -> None:
    data, samples = inspection.data, inspection.data.samples
    classes = samples.table.groupby("label").patient.agg(["size", "nunique"])
    content: dict[str, Any] = {
        "title": f"Audit of {data.title_with_task}",
        "subtitle": f"{len(samples)} readable images of {samples.patients.max() + 1} patients",
        "classes": classes.reindex(samples.scale.classes, fill_value=0).itertuples(),
        "cues": cue_rows(found.cues),
    }
    if inspection.report_images:
        content |= {"notes": samples.notes, "findings": galleries(found.findings, samples.root, _MOST_GROUPS)}
    else:
        wordless = [Finding(finding.title, finding.text) for finding in found.findings]
        content |= {"notes": without_examples(samples.notes), "findings": galleries(wordless, samples.root, 0)}
    write_page(folder / "audit.html", "audit.html", **content)
    listed = [
        finding.images.assign(finding=finding.title, group=pd.factorize(finding.images.group)[0] + 1)
        for finding in found.findings
        if len(finding.images)
    ]
    write_table(folder / "audit.csv", pd.concat(listed or [pd.DataFrame()]).reindex(columns=["finding", *COLUMNS]))
    summary = [{"title": f.title, "text": f.text, "groups": f.images.group.nunique()} for f in found.findings]
    write_json(folder / "audit.json", {"findings": summary, "cues": found.cues})
    verdict = f"Findings: {len(found.findings)}." if found.findings else "Nothing was found."
    headings, *rows = content["cues"] or [[]]
    print_table(content["title"], content["subtitle"], headings, rows, verdict, [*found.notes, *samples.notes])
    print(f"Page: {folder / 'audit.html'}", flush=True)
