defaults:
  - _common
  - _self_

_target_: retinalab.data.datasets.odir.Odir
root: data/odir
