"""What a model predicts: classes, several labels, a number or masks, with their encodings, columns and metrics."""
