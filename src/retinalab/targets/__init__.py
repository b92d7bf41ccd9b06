"""What a model predicts: classes or masks, with their encodings, prediction columns and metrics."""
