"""From a run's predictions to metrics.json, the report and the logger's summary."""

from dataclasses import replace
from pathlib import Path

from retinalab.audit.checks import audit, class_sizes
from retinalab.audit.gallery import galleries
from retinalab.data.prepared import PreparedData
from retinalab.files import atomic, write_json
from retinalab.reporting.config import PAGE, ReportConfig
from retinalab.reporting.results import Results
from retinalab.training.report_pictures import ReportPictures
from retinalab.training.tracking import RunLogger

_AUDIT_GROUPS = 6


def publish(
    run: Path, results: Results, config: ReportConfig, data: PreparedData, pictures: ReportPictures, logger: RunLogger
) -> None:
    """Audit the data, write the report, log the summary, and lastly write metrics.json, which marks a finished run.

    Args:
        run: The run folder.
        results: The predictions, and what is known of them.
        config: What the report holds.
        data: The samples to audit.
        pictures: Draws the report's images, if it is to show any.
        logger: Takes the summary.
    """
    from retinalab.reporting.report import report_files  # the processes that only fit folds need no matplotlib

    samples, table = data.samples, results.table
    found = audit(samples, data.images.cache_dir, split_column=results.description["split_column"])
    small = [finding.note for finding in class_sizes(results.target, table)]
    notes, description = [*results.notes, *found.notes, *small], results.description | {"cues": found.cues}
    results = replace(results, notes=notes, description=description)
    metrics, examples = results.metrics(config.subgroups), {}
    if config.images:
        examples = pictures.of(table) | {"audit": galleries(found.findings, samples.root, _AUDIT_GROUPS)}
    for name, content in report_files(results, metrics, config, examples).items():
        with atomic(run / name) as scratch:
            scratch.write_bytes(content)
    logger.log_result(metrics, table, run / PAGE)
    write_json(run / "metrics.json", metrics)
