"""Each speed figure beside its peer, measured in one run: `make bench`, or `make bench ARGS="emd loading"`."""

import argparse
import importlib
import math
import os
import platform
import subprocess
import sys

PARTS = (
    "emd",
    "loading",
    "training",
    "features",
    "folds",
    "glaucoma",
    "curvelet",
    "exudates",
    "inference",
    "audit",
    "scoring",
)


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def machine() -> str:
    import torch

    from retinalab.inference.backend import Backend

    return f"{platform.machine()}, {os.cpu_count()} cores, PyTorch {torch.__version__}: {Backend.named()}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of: {', '.join(PARTS)}; or scale or copies, which are slow")
    parser.add_argument("--images", help="a folder of full-size JPEGs, such as IDRiD's, in place of generated ones")
    options = parser.parse_args()
    if options.images:
        os.environ["BENCH_IMAGES"] = options.images
    if len(options.parts) != 1:  # a process for each part, so that none inherits another's threads or heap
        print(f"{machine()}\n\n| | retinalab | Peer | The peer takes |\n|---|---|---|---|", flush=True)
        for part in options.parts or PARTS:
            subprocess.run([sys.executable, __file__, part], check=True)
        return
    for what, ours, peer, theirs in importlib.import_module(options.parts[0]).rows():
        beside = "|" if math.isnan(theirs) else f"{peer}, {duration(theirs)} | {theirs / ours:.3g}x"
        print(f"| {what} | {duration(ours)} | {beside} |", flush=True)


if __name__ == "__main__":
    main()
