"""Fixed features, for heads that are fitted in the fold."""
