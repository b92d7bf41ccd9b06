"""Trainable networks and their starting weights."""
