"""The Python API. It does what the commands of the same names do, and leaves the process as it found it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from retinalab.errors import InputError
from retinalab.files import common_folder, relative_path
from retinalab.process import quietly
from retinalab.questions import Unclear
from retinalab.run_files import read_metrics, read_run_table
from retinalab.training.isolation import isolated

if TYPE_CHECKING:
    from pytorch_lightning import Callback

    from retinalab.configuration.composing import Job
    from retinalab.datasets.base import RetinaData
    from retinalab.inference.inputs import Named
    from retinalab.training.rescoring import Rescoring

Overrides = Mapping[str, Any] | Sequence[str]
PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Run:
    """A finished run or evaluation. It can be given wherever its folder can."""

    path: Path

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The content of metrics.json."""
        return read_metrics(self.path)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The content of predictions.csv, with the dataset's own columns."""
        return read_run_table(self.path / "predictions.csv", given=True)

    def __fspath__(self) -> str:
        return str(self.path)


def train(
    data: "str | pd.DataFrame | RetinaData | None" = None,
    model: str | None = None,
    *,
    overrides: Overrides = (),
    out: PathLike | None = None,
    config_dir: PathLike | None = None,
    callbacks: "Sequence[Callback] | Callback" = (),
    **settings: Any,
) -> Run:
    """Train a model in each fold, score it on the patients that were held out, and write a run folder.

    Args:
        data: A choice of `data`, a dataset, or a DataFrame with the columns of `data=csv`. A DataFrame's files are
            relative to `data.root` or, without that, to the working directory.
        model: A choice of `model`, which may be a registered name.
        overrides: Any settings, as a mapping such as `{"model.lr": 3e-4}` or as a list such as `["model.lr=3e-4"]`.
        out: The run folder; by default a new one below `outputs`.
        config_dir: A folder of your own YAML files, laid out like `conf`.
        callbacks: Lightning callbacks. Each fold gets a copy of each.
        settings: Overrides whose names have no dot, such as `split="holdout"` or `seed=1`.

    Raises:
        InputError: If a file or setting cannot be used, or if the data leave questions open.
    """
    if not isinstance(model, str | None):
        raise InputError('`model` is a name. Give your own one with retinalab.register("NAME")(model) first.')
    with isolated():
        from retinalab.configuration import jobs

        work = partial(jobs.train, callbacks=callbacks)
        chosen = settings | ({"model": model} if model else {})
        return _run("config", work, data, chosen, overrides, out, config_dir, can_resume=not callbacks)


def evaluate(
    run: PathLike,
    data: "str | pd.DataFrame | RetinaData",
    *,
    overrides: Overrides = (),
    out: PathLike | None = None,
    config_dir: PathLike | None = None,
    **settings: Any,
) -> Run:
    """Score a trained run on other data, with nothing refitted. The patients that it learned from are left out.

    Args:
        run: The run, or its folder. A bundle has no record of its patients, so none can be left out.
        data, overrides, out, config_dir: As for `train`.
        settings: Overrides whose names have no dot, such as `fold=0` or `part="test"`.
    """
    with isolated():
        from retinalab.configuration import jobs

        return _run("evaluate", jobs.evaluate, data, settings | {"run": run}, overrides, out, config_dir, False)


def score(
    predictions: PathLike | pd.DataFrame,
    *,
    validation: PathLike | pd.DataFrame | None = None,
    overrides: Overrides = (),
    **settings: Any,
) -> dict[str, Any]:
    """Score saved predictions, a run's or any other tool's. Nothing is trained or written.

    Args:
        predictions: A run, or a table with `label` and either `p_<class>` for each class or one `probability`. It may
            have `id`, `patient`, `fold`, `prediction` and columns of its own.
        validation: A table of the same form, on which the threshold is chosen.
        overrides: The settings of `retinalab report`, such as `{"report.subgroups": ["sex"]}`.
        settings: Overrides whose names have no dot, such as `threshold="youden"`.

    Returns:
        The content of metrics.json.
    """
    with quietly(), _answers_as_overrides():
        asked = _rescoring(predictions, validation, _arguments(settings) + _arguments(overrides))
        return asked.results().metrics(asked.report.subgroups)


def report(
    predictions: PathLike | pd.DataFrame,
    out: PathLike,
    *,
    validation: PathLike | pd.DataFrame | None = None,
    overrides: Overrides = (),
    **settings: Any,
) -> Run:
    """Score saved predictions as `score` does, and write the report with its figures and tables to `out`."""
    with quietly(), _answers_as_overrides():
        folder = Path(out).expanduser().absolute()
        _rescoring(predictions, validation, _arguments(settings) + _arguments(overrides)).write(folder)
        return Run(folder)


def compare(
    *runs: PathLike | Iterable[PathLike],
    metric: str | None = None,
    reference: PathLike | None = None,
    unpaired: bool = False,
    out: PathLike | None = None,
) -> pd.DataFrame:
    """Rank runs, and test how each differs from the best on the test images.

    The ranking is by the validation score, or by the test score if the runs did not use validation images alike.

    Args:
        runs: Runs, their folders, or the folders of sweeps.
        metric: A name in metrics.json; by default the runs' main one, such as AUROC, MAE or Dice.
        reference: The run that the others are tested against, instead of the best.
        unpaired: Whether to list runs whose folds differ, without differences.
        out: A folder for comparison.csv, comparison.tex and comparison.html.

    Returns:
        The content of comparison.csv, best first. `attrs["notes"]` holds what a reader must know.
    """
    from retinalab.evaluation.comparison import compare_folders
    from retinalab.reporting.comparison import write_comparison

    folders = [
        Path(run).expanduser() for each in runs for run in ([each] if isinstance(each, str | os.PathLike) else each)
    ]
    comparison = compare_folders(folders, metric, not unpaired, Path(reference).expanduser() if reference else None)
    if out:
        write_comparison(comparison, Path(out).expanduser())
    table = comparison.table
    table.attrs["notes"] = comparison.notes
    return table


def embed(
    source: PathLike,
    *images: "Named | Iterable[Named]",
    fold: int | None = None,
    overrides: Overrides = (),
    root: PathLike | None = None,
    device: str = "auto",
    precision: str = "auto",
    check: bool = True,
) -> pd.DataFrame:
    """Compute the features of images.

    Args:
        source: A run, a choice of `model` with pretrained or fixed features, or the name of a timm model.
        images: Files, folders, tables and `Source`s.
        fold: The fold of a run whose network is used; by default its first.
        overrides: For a model, settings of its preprocessing and weights, such as `{"transforms.size": 448}`.
        root: The folder of a table's images; by default the table's own.
        device: Where the network runs. `auto` takes a GPU if there is one.
        precision: `auto`, or `32-true` for exact 32-bit arithmetic.
        check: Whether to mark images that are no retina, or are unlike a run's training images.

    Returns:
        A row for each image: `image`, `status`, `reason`, and `feature_0` onwards, which are NaN unless it is `ok`.
    """
    with isolated():
        from retinalab.configuration.embedding import embedding_network
        from retinalab.inference.embedding import embed_items
        from retinalab.inference.inputs import gather

        network, profiles = embedding_network(os.fspath(source), fold, _arguments(overrides))
        items = gather(images, network.recipe.geometry, Path(root) if root else None)
        return embed_items(network, items, profiles if check else None, device, precision=precision)


def bundle(run: PathLike, out: PathLike, fold: int | None = None) -> Path:
    """Write a run's model with its thresholds and a model card, and with nothing of its patients.

    Args:
        run: The run, or its folder.
        out: The bundle's folder, which is returned. `load` takes it like a run.
        fold: The one fold to keep; by default all.
    """
    with quietly():
        from retinalab.reporting.model_card import export_bundle

        export_bundle(Path(run).expanduser(), folder := Path(out).expanduser(), fold)
        return folder


def _run(
    config_name: str,
    work: Callable[..., Path],
    data: Any,
    settings: dict[str, Any],
    overrides: Overrides,
    out: PathLike | None,
    config_dir: PathLike | None,
    can_resume: bool,
) -> Run:
    from retinalab.configuration import jobs
    from retinalab.configuration.composing import composed

    arguments = _arguments(settings | ({"hydra.run.dir": out} if out else {})) + _arguments(overrides)
    choice, make_data = _data_choice(data, arguments)
    with composed(
        config_name, choice + arguments, Path(config_dir).expanduser().absolute() if config_dir else None
    ) as job:
        try:
            is_typed = can_resume and make_data is jobs.configured_data
            with _answers_as_overrides():
                return Run(work(job if is_typed else replace(job, command=None), make_data))
        finally:
            jobs.remove_if_empty(job.folder)


@contextmanager
def _answers_as_overrides() -> Iterator[None]:
    """Turn the questions that a block raises into an error that gives their likeliest answers as `overrides`."""
    try:
        yield
    except Unclear as error:
        answers = dict(setting.split("=", 1) for setting in error.settings)
        ending = f"Check each first answer. If they are right, add these to `overrides`:\n\n  {answers}"
        raise InputError(error.with_ending(ending)) from None


def _rescoring(predictions: Any, validation: Any, arguments: list[str]) -> "Rescoring":
    from retinalab.configuration.rescoring import rescoring

    def source(given: Any) -> Any:
        return Path(given).expanduser() if isinstance(given, str | os.PathLike) else given

    return rescoring(source(predictions), source(validation), arguments)


def _arguments(overrides: Overrides) -> list[str]:
    from retinalab.configuration.overrides import as_argument

    if isinstance(overrides, Mapping):
        return [as_argument(key, value) for key, value in overrides.items()]
    return [overrides] if isinstance(overrides, str) else list(overrides)


def _data_choice(data: Any, arguments: list[str]) -> tuple[list[str], Callable[["Job"], Any]]:
    """Return the overrides that stand for the `data` argument, and the function that builds it for a job."""
    from retinalab.configuration.building import build
    from retinalab.configuration.jobs import configured_data
    from retinalab.configuration.overrides import key_of

    if data is None or isinstance(data, str):
        if data and not data.isidentifier():
            raise InputError(f'`data` is a choice such as "csv" or "folder". Give {data} as data.root in `overrides`.')
        return [f"data={data}"] * bool(data), configured_data
    if any(key_of(argument) == "data" for argument in arguments):
        raise InputError("`data` is given twice, also in `overrides`. Keep one.")
    if isinstance(data, pd.DataFrame):
        choice = ["data=csv", "data._target_=retinalab.datasets.own_table.ListedTable"]
        if "data.root" not in map(key_of, arguments):
            data, root = _below_common_root(data)
            choice.append(f"data.root={root}")
        return choice, lambda job: build(job.config, "data", data)
    return ["data=_object"], partial(_with_loader_settings, data)


def _below_common_root(table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Return a table whose cells that name files are relative to the folder that holds them all, and that folder."""
    cells = {cell for _, column in table.items() for cell in column if isinstance(cell, str | os.PathLike)}
    files = {cell: os.path.abspath(cell) for cell in cells if os.path.isfile(cell)}  # noqa: PTH100, PTH113
    if not files:
        raise InputError(f"No cell of the DataFrame names a file from {Path.cwd()}. Give their folder as data.root.")
    table, root = table.copy(), common_folder(sorted(Path(path).parent for path in files.values()))
    for place, (_, column) in enumerate(table.items()):
        if any(isinstance(cell, str | os.PathLike) and cell in files for cell in column):
            table.isetitem(place, [relative_path(files[cell], root) if cell in files else cell for cell in column])
    return table, root


def _with_loader_settings(data: Any, job: "Job") -> Any:
    """Return a dataset with the config's batch settings, except those that it was given itself and none overrides."""
    from retinalab.configuration.building import build
    from retinalab.configuration.overrides import key_of

    if not hasattr(data, "given_settings"):  # no dataset of ours, which the job will say
        return data
    typed = {key_of(override).removeprefix("data.") for override in job.hydra.overrides.task}
    own = {name: value for name, value in vars(data.loader).items() if name in data.given_settings - typed}
    job.config.data.update(own)  # so that config.yaml records them
    data = copy(data)
    data.loader = build(job.config, "data")
    return data
