"""Heads that are fitted to fixed features."""
