"""Running the folds and recording them."""
