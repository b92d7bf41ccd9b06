"""`retinalab resume`: the command that started a run or sweep, again, into the same folder."""

import argparse
import os
from pathlib import Path

from retinalab.cli import train
from retinalab.configuration.overrides import key_of
from retinalab.errors import InputError
from retinalab.registry import PLUGINS_VARIABLE


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="retinalab resume",
        description="Go on from the last epoch, and skip the folds and jobs that are finished.",
    )
    parser.add_argument("folder", type=Path, help="a run or a sweep; a job's folder resumes its whole sweep")
    parser.add_argument("overrides", nargs="*", help="where things are now, such as data.root=... or cache_dir=...")
    options = parser.parse_args(arguments)

    from retinalab.run_files import read_record

    folder = options.folder.absolute()
    records = [folder / "run.json"] if (folder / "run.json").exists() else sorted(folder.glob("*/run.json"))
    if not records:
        raise InputError(f"{folder} holds no training that has begun. Run the training command again.")
    if not (command := read_record(records[0]).get("command")):
        raise InputError(
            f"{folder} holds no training that a command can repeat. If it was started from Python, call "
            "retinalab.train again with the same arguments and resume=True."
        )
    sweep = records[0].parent.parent
    if {"-m", "--multirun"} & set(command["arguments"]):
        if not ((sweep / "multirun.yaml").exists() or records[0].parent.name.isdigit()):  # Optuna writes no such file
            raise InputError(f"{records[0].parent} was a job of a sweep. Move it back there, and resume the sweep.")
        place = f"hydra.sweep.dir={sweep}"
    elif records[0].parent == folder:
        place = f"hydra.run.dir={folder}"
    else:
        raise InputError(f"{folder} holds several runs and is no sweep. Name one, such as {records[0].parent}.")
    new = [*map(_from_here, options.overrides), place, "resume=true"]
    kept = [argument for argument in command["arguments"] if key_of(argument) not in map(key_of, new)]
    if listed := os.environ.get(PLUGINS_VARIABLE):
        names = (str(Path(name).absolute()) if Path(name).is_file() else name for name in listed.split(","))
        os.environ[PLUGINS_VARIABLE] = ",".join(names)
    if Path(command["directory"]).is_dir():
        os.chdir(command["directory"])  # relative paths mean what they did
    train.main(kept + new)


def _from_here(override: str) -> str:
    key, _, value = override.partition("=")
    is_place = key in ("data.root", "cache_dir", "model.init") or (key == "data.labels" and Path(value).is_file())
    return f"{key}={Path(value).expanduser().absolute()}" if is_place else override
