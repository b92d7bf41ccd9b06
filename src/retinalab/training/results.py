"""From the predictions table to metrics.json, the report and the logger's summary."""

from pathlib import Path
from typing import Any

import pandas as pd

from retinalab.audit.checks import audit, class_sizes
from retinalab.audit.gallery import galleries
from retinalab.data.prepared import PreparedData
from retinalab.files import write_json
from retinalab.notes import Note
from retinalab.reporting.report import write_report
from retinalab.reporting.terminal import print_scores
from retinalab.run_files import read_metrics
from retinalab.training.report_pictures import ReportPictures
from retinalab.training.tracking import RunLogger

_FEW_PATIENTS = 15
_AUDIT_GROUPS = 6
_GENERATED = "These images are generated. The scores show that the software runs, and say nothing about real eyes."


def publish(
    run: Path,
    metrics: dict[str, Any],
    notes: list[Note],
    table: pd.DataFrame,
    histories: list[pd.DataFrame],
    data: PreparedData,
    pictures: ReportPictures | None,
    logger: RunLogger,
) -> None:
    """Audit the data, write the report, log the summary, and lastly write metrics.json, which marks a finished run.

    Args:
        run: The run folder.
        metrics: The description and the scores.
        notes: The notes so far.
        table: The test predictions.
        histories: Each fold's history.
        data: The samples to audit.
        pictures: Draws the report's images. Without it, the report shows no image and no id.
        logger: Takes the summary.
    """
    samples = data.samples
    found = audit(samples, data.images.cache_dir)
    notes = [Note("data", _GENERATED)] * samples.info.generated + notes + found.notes
    notes += [finding.note for finding in class_sizes(samples, table, metrics["classes"])]
    if (count := metrics["patients"]) < _FEW_PATIENTS:
        notes.append(Note("scores", f"With only {count} test patients, the intervals are too narrow to trust."))
    notes = list(dict.fromkeys(notes))
    metrics = metrics | {"notes": list(map(str, notes)), "cues": found.cues}
    shown, images = metrics | {"notes": [note.text for note in notes]}, {}
    if pictures:
        shown, images = metrics, pictures.of(table) | {"audit": galleries(found.findings, samples.root, _AUDIT_GROUPS)}
    write_report(run / "report.html", shown, table, histories, images)
    logger.log_result(metrics, table, run / "report.html")
    write_json(run / "metrics.json", metrics)


def announce(run: Path) -> None:
    """Print a finished run's scores and the path of its report."""
    print_scores(read_metrics(run))
    print(f"Report: {run / 'report.html'}", flush=True)
