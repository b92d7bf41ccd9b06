"""The stages of the exudate detector."""
