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
