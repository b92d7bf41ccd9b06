"""Hydra config groups, shipped as retinalab.conf."""
