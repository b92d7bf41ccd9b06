"""Train and judge models on retinal images under one leak-free protocol."""
