"""An audit's page, table, JSON and terminal summary."""

from pathlib import Path

import pandas as pd

from retinalab.audit.checks import Audit
from retinalab.audit.finding import COLUMNS
from retinalab.audit.gallery import galleries
from retinalab.data.sample_table import SampleTable
from retinalab.data.tables import write_table
from retinalab.errors import InputError
from retinalab.files import write_json
from retinalab.reporting.pages import write_page
from retinalab.reporting.terminal import print_table
from retinalab.reporting.wording import cue_rows

_MOST_GROUPS = 60


def check_free(folder: Path) -> None:
    """Refuse a folder that already holds an audit."""
    if taken := [name for name in ("audit.html", "audit.csv", "audit.json") if (folder / name).exists()]:
        raise InputError(f"{folder} already holds {taken[0]}. Choose another hydra.run.dir.")


def publish(found: Audit, samples: SampleTable, data: str, with_images: bool, folder: Path) -> None:
    """Write the page, the table and the JSON file, and print the summary."""
    title, subtitle = f"Audit of {data}", f"Readable images: {len(samples)}. Patients: {samples.patients.max() + 1}"
    classes = samples.table.groupby("label").patient.agg(["size", "nunique"])
    write_page(
        folder / "audit.html",
        "audit.html",
        title=title,
        subtitle=subtitle,
        classes=classes.reindex(samples.scheme.classes, fill_value=0).itertuples(),
        cues=cue_rows(found.cues),
        notes=[
            str(finding.note) if with_images and finding.images.empty else finding.text for finding in found.findings
        ],
        findings=galleries(found.findings, samples.root, _MOST_GROUPS) if with_images else [],
    )
    listed = [
        finding.images.assign(finding=finding.title, group=pd.factorize(finding.images.group)[0] + 1)
        for finding in found.findings
        if len(finding.images)
    ]
    left_out = pd.DataFrame(samples.left_out, columns=["file", "remark"])
    listed.append(left_out.assign(finding="Left out", group=pd.factorize(left_out.remark)[0] + 1))
    write_table(folder / "audit.csv", pd.concat(listed).reindex(columns=["finding", *COLUMNS]))
    summary = [{"title": f.title, "text": f.text, "groups": f.images.group.nunique()} for f in found.findings]
    write_json(folder / "audit.json", {"findings": summary, "cues": found.cues})
    headings, *rows = cue_rows(found.cues) or [[]]
    print_table(
        title, subtitle, headings, rows, "" if found.findings else "Nothing was found.", list(map(str, found.notes))
    )
    print(f"Page: {folder / 'audit.html'}", flush=True)
