"""Scores, intervals and reports, all computed from the predictions table."""
