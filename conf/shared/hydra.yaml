# @package _global_
hydra:
  output_subdir: null  # the run writes config.yaml itself, once it has made sure that the folder is free
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}-sweep
    subdir: ${hydra.job.num}
  job:
    name: retinalab
  help:
    template: |
      Train a model on retinal images, and score it on patients that it has not seen.

        python train.py                                  generated images
        python train.py model=lightcnn data=diaretdb     data under data/diaretdb, or data.root=...
        python train.py model=resnet18 data=csv data.root=... data.labels=labels.xlsx
        python train.py -m model=lightcnn,resnet18 imf.band=none,3-5

      `retinalab train` is the same command. Choose with GROUP=OPTION:

      $APP_CONFIG_GROUPS
      Change a setting with NAME=VALUE, such as model.lr=3e-4. These are the settings for the choices given:

      $CONFIG
