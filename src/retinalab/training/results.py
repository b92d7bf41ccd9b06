"""From the predictions table to metrics.json, the report and the tracker's summary."""

from pathlib import Path
from typing import Any

import pandas as pd

from retinalab.audit.checks import Audit
from retinalab.audit.folds import small_classes
from retinalab.audit.gallery import galleries
from retinalab.files import write_json
from retinalab.reporting.report import write_report
from retinalab.reporting.terminal import print_scores
from retinalab.run_files import read_record
from retinalab.training.report_pictures import ReportPictures
from retinalab.training.tracking import RunLogger

_FEW_PATIENTS = 15
_AUDIT_GROUPS = 6


def publish(
    run: Path,
    metrics: dict[str, Any],
    table: pd.DataFrame,
    histories: list[pd.DataFrame],
    found: Audit,
    examples: ReportPictures | None,
    channel: RunLogger,
) -> None:
    small = small_classes(table, metrics["classes"])
    metrics |= {"notes": metrics["notes"] + found.notes + [finding.note for finding in small], "cues": found.cues}
    if metrics["patients"] < _FEW_PATIENTS:
        metrics["notes"].append(
            f"With only {metrics['patients']} test patients, the intervals are too narrow to trust."
        )
    pictures = {}
    if examples:
        pictures = examples.of(table) | {"audit": galleries(found.findings, examples.data.samples.root, _AUDIT_GROUPS)}
    write_report(run / "report.html", metrics, table, histories, pictures)
    channel.result(metrics, table, run / "report.html")
    write_json(run / "metrics.json", metrics)  # last: it marks the run as finished


def announce(run: Path) -> None:
    print_scores(read_record(run / "metrics.json", "pooled"))
    print(f"Report: {run / 'report.html'}", flush=True)
