"""Train a model and score it: python train.py model=lightcnn data=diaretdb"""

import sys

from retinalab.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
