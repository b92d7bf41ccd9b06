"""How each kind of model is fitted in a fold: LightningModules, callbacks, heads and the exudate SVM."""
