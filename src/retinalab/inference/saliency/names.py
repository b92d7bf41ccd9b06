"""The methods, as users type them and as they are shown. Kept apart from torch, so that help is quick."""

METHODS = {
    "gradient": "Vanilla gradient",
    "guided_backprop": "Guided backpropagation",
    "integrated_gradients": "Integrated gradients",
    "guided_ig": "Guided integrated gradients",
    "smoothgrad": "SmoothGrad",
    "gradcam": "Grad-CAM",
    "guided_gradcam": "Guided Grad-CAM",
}
