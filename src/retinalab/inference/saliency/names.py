"""The saliency methods' names and titles. This module does not import torch, so that `--help` is quick."""

METHODS = {
    "gradient": "Vanilla gradient",
    "guided_backprop": "Guided backpropagation",
    "integrated_gradients": "Integrated gradients",
    "guided_ig": "Guided integrated gradients",
    "smoothgrad": "SmoothGrad",
    "gradcam": "Grad-CAM",
    "guided_gradcam": "Guided Grad-CAM",
    "patches": "Patch contributions",
}
# Those whose absence is worth explaining. Only one kind of model has patches.
GENERAL_METHODS = [method for method in METHODS if method != "patches"]
