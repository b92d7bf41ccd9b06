"""Pages, charts and terminal tables, made from scores and predictions."""
