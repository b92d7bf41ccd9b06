# @package _global_
defaults:
  - _self_
  - override /transforms: colour_512

model:
  _target_: retinalab.methods.exudate_svm.ExudateMethod
  name: Exudate SVM
  detector:
    _target_: retinalab.models.exudates.detector.ExudateSvm
    # Lengths and areas are in the pixels of a 512 px picture, and follow transforms.size.
    clahe_clip: 2.0
    disc_epochs: 100  # of the disc's U-Net; with 0, or no disc masks, the classical locator's circle is used
    disc_margin: 4
    vessel_threshold: 0.3
    vessel_least_area: 40
    cluster_on: contrast  # or clahe
    clusters: 3
    window: 64
    alpha: 0.5  # the local threshold's share
    class_balance: 0.35  # 1 weighs the two classes equally
    c_grid: [1.5, 5.0]
    gamma_grid: [0.3, 0.6]  # over the number of features
    folds: 3
    variants: 2  # altered copies of each training picture
    variant_weight: 0.25
    max_images: 120
    pixels_per_image: 3000
    search_samples: 6000
    max_samples: 8000
    least_area: 2
    most_elongation: 8
