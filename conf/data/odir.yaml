defaults:
  - _common
  - _self_

_target_: retinalab.datasets.odir.Odir
root: data/odir
