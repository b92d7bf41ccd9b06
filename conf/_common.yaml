# @package _global_
cache_dir: ${oc.env:RETINALAB_CACHE,'~/.cache/retinalab'}

report:
  images: true  # false keeps images and ids out of report.html

hydra:
  output_subdir: null  # the run writes config.yaml itself, once it has made sure that the folder is free
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}-sweep
    subdir: ${hydra.job.num}
  job:
    name: retinalab
