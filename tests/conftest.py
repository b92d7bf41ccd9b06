import gc
import os

# Before anything imports the libraries: tests use one thread each, and never the network or the user's accounts.
os.environ.update(OMP_NUM_THREADS="1", HF_HUB_OFFLINE="1", WANDB_MODE="offline", NO_ALBUMENTATIONS_UPDATE="1")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of many subprocesses would compile the package again

import pytest
from filelock import FileLock
from hydra._internal.hydra import Hydra
from hypothesis import settings

from commands import retinalab, tiny
from retinalab.data.digests import text_digest
from retinalab.reporting import report

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
WITH_FIGURES = ("test_awkward_names", "test_full_disk", "test_manual")


def pytest_collection_finish():
    gc.freeze()  # every collection would otherwise walk through all the libraries


def pytest_unconfigure():
    gc.unfreeze()  # or Triton reports leaks at exit


@pytest.fixture(autouse=True)
def _quicker_runs(request, monkeypatch):
    """Spare hundreds of tiny runs a third of their time. Tests in which the figures matter get it all."""
    if request.path.parent.name != "reporting" and request.path.stem not in WITH_FIGURES:
        monkeypatch.setattr(report, "rendered", lambda draw, formats=("svg",): dict.fromkeys(formats, b"<svg/>"))
        monkeypatch.setattr(Hydra, "get_mode", lambda *_, **__: None)  # it composes the whole config once more


@pytest.fixture(scope="session")
def shared_dir(tmp_path_factory):
    """One folder for all of pytest's worker processes."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def _private_home(shared_dir):
    os.environ["RETINALAB_CACHE"] = str(shared_dir / "cache")
    for name in ("WANDB_DATA_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR"):
        os.environ[name] = str(shared_dir / "wandb")


@pytest.fixture(scope="session")
def trained(shared_dir):
    """The folder of a tiny run with these overrides, trained once. Copy it before changing it."""

    def run(*overrides):
        folder = shared_dir / f"run-{text_digest(' '.join(overrides))[:10]}"
        with FileLock(f"{folder}.lock"):
            if not (folder / "metrics.json").exists():
                retinalab("train", *tiny(*overrides), f"hydra.run.dir={folder}", "resume=true")
        return folder

    return run
