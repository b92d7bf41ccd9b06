"""From files on disk to a sample table, its folds and its cached arrays."""
