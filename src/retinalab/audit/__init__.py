"""What is wrong with a dataset, and what would make a score on it too good."""
