"""One small DataModule per dataset."""
