"""The LightningModules: how each kind of model is fitted in a fold."""
