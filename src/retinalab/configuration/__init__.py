"""From Hydra's configs to the objects that they describe, for the command line and for Python."""
