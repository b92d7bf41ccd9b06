"""The settings of `model=auto` for a run of a second or two."""

AUTO = (
    "model=auto",
    "model.tile=32",
    "model.networks.dinov2={network:{name:test_vit,pretrained:false},layers:[0,1]}",
)
