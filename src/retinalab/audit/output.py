"""An audit's page, table, JSON and terminal summary."""

from pathlib import Path
from typing import Any

import pandas as pd

from retinalab.audit.checks import Audit
from retinalab.audit.finding import COLUMNS, Finding, Severity
from retinalab.audit.gallery import galleries
from retinalab.audit.labels import labels_of
from retinalab.data.sample_table import SampleTable
from retinalab.data.tables import write_table
from retinalab.errors import InputError
from retinalab.files import write_json
from retinalab.notes import Note
from retinalab.reporting.pages import write_page
from retinalab.reporting.terminal import print_table
from retinalab.reporting.wording import cue_rows

_MOST_GROUPS = 60
_VERDICTS = {Severity.STOPS: "Stops a run", Severity.MISLEADS: "Can mislead", Severity.MINOR: "Worth knowing"}


def check_free(folder: Path) -> None:
    """Refuse a folder that already holds an audit."""
    if taken := [name for name in ("audit.html", "audit.csv", "audit.json") if (folder / name).exists()]:
        raise InputError(f"{folder} already holds {taken[0]}. Choose another hydra.run.dir.")


def publish(found: Audit, samples: SampleTable, data: str, with_images: bool, folder: Path) -> None:
    """Write the page, the table and the JSON file, and print the summary."""
    title, subtitle = f"Audit of {data}", f"Readable images: {len(samples)}. Patients: {samples.patients.max() + 1}"
    labels = labels_of(samples)
    write_page(
        folder / "audit.html",
        "audit.html",
        title=title,
        subtitle=subtitle,
        heading=labels.heading,
        counts=list(labels.counts()),
        cues=cue_rows(found.cues),
        findings=[_section(finding, samples.root, with_images) for finding in found.findings],
    )
    listed = [
        finding.images.assign(finding=finding.title, group=pd.factorize(finding.images.group)[0] + 1)
        for finding in found.findings
        if len(finding.images)
    ]
    left_out = pd.DataFrame(samples.left_out, columns=["file", "remark"])
    listed.append(left_out.assign(finding="Left out", group=pd.factorize(left_out.remark)[0] + 1))
    write_table(folder / "audit.csv", pd.concat(listed).reindex(columns=["finding", *COLUMNS]))
    write_json(folder / "audit.json", {"findings": list(map(_entry, found.findings)), "cues": found.cues})
    headings, *rows = cue_rows(found.cues) or [[]]
    below = "\n\n".join(map(_paragraph, found.findings)) or "Nothing was found."
    print_table(title, subtitle, headings, rows, below, [])
    print(f"\nPage: {folder / 'audit.html'}", flush=True)


def _section(finding: Finding, root: Path, with_images: bool) -> dict[str, Any]:
    """Return what the page shows of a finding. Without images, it holds no id either."""
    (gallery,) = galleries([finding], root, _MOST_GROUPS if with_images else 0, enlarge=True)
    text = str(Note("audit", finding.text, finding.examples)) if with_images and finding.images.empty else finding.text
    return gallery | {"text": text, "severity": finding.severity.name.lower(), "verdict": _VERDICTS[finding.severity]}


def _entry(finding: Finding) -> dict[str, Any]:
    words = {"title": finding.title, "text": finding.text, "advice": finding.advice}
    return words | {"severity": finding.severity.name.lower(), "groups": finding.images.group.nunique()}


def _paragraph(finding: Finding) -> str:
    found = Note("audit", finding.text, finding.examples)
    return f"[{_VERDICTS[finding.severity]}] {found}\nWhat to do: {finding.advice}"
