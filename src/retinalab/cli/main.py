"""The `retinalab` command. Each verb's module is imported only when it is used, so that help is quick."""

import argparse
import importlib
import sys

from retinalab.cli.reporting import reported
from retinalab.process import tune_process
from retinalab.training.logging import quiet_libraries

VERBS = {
    "audit": "look for duplicates, conflicting labels and shortcuts in a dataset: data=...",
    "train": "train a model and score it; takes Hydra overrides, such as model=lightcnn data=diaretdb",
    "resume": "go on with a run or sweep that was stopped",
    "evaluate": "score a run on other data, with nothing refitted: run=RUN data=...",
    "report": "score a run or any tool's predictions again, with another threshold or subgroups",
    "compare": "rank runs or a sweep, with paired differences",
    "predict": "apply a trained run or a bundle to images",
    "explain": "draw saliency maps over images",
    "embed": "write the features of images, from a trained run or a pretrained model",
    "serve": "open a trained run in a local web page",
    "export": "write a trained run as an ONNX file, or as a bundle for a colleague",
    "bands": "draw an image's modes, the kept band and augmented copies",
    "cache": "show the cache of prepared images, or prune it",
}


def main(arguments: list[str] | None = None) -> None:
    """Run the subcommand that the first argument names. The arguments default to those of the process."""
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(
        prog="retinalab",
        usage="retinalab COMMAND ...",
        description="Train and judge models on retinal images.\n\ncommands:\n"
        + "\n".join(f"  {verb:10}{purpose}" for verb, purpose in VERBS.items()),
        epilog="`retinalab COMMAND --help` says more.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=VERBS, help=argparse.SUPPRESS)
    verb = parser.parse_args(arguments[:1] or ["--help"]).command
    quiet_libraries()
    tune_process()
    with reported():
        importlib.import_module(f"retinalab.cli.{verb}").main(arguments[1:])
