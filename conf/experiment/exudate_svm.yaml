# @package _global_
# The exudate paper's recipe. Then test it elsewhere: retinalab evaluate -m run=RUN data=diaretdb,eophtha
defaults:
  - override /data: idrid
  - override /split: official
  - override /transforms: colour_512
  - override /model: exudate_svm

model:
  name: Exudate SVM, as published
  detector:
    cluster_on: clahe
    class_balance: 1.0
    variants: 0
