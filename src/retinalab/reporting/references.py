"""The sources that a methods paragraph cites for preprocessing, models and software."""

import re

Sentence = tuple[str, list[str]]  # its text, and the full references that it cites

# Each is keyed by a pattern for the names under which settings and sentences mention it.
_SOURCES = {
    "clahe": "Zuiderveld K. Contrast limited adaptive histogram equalization. In: Graphics Gems IV. 1994:474-485.",
    "empirical mode": "Huang NE, et al. The empirical mode decomposition and the Hilbert spectrum for nonlinear and "
    "non-stationary time series analysis. Proc R Soc Lond A 1998;454:903-995.",
    "lightcnn": "Wu X, He R, Sun Z, Tan T. A light CNN for deep face representation with noisy labels. "
    "arXiv:1511.02683.",
    r"\bresnet\d": "He K, Zhang X, Ren S, Sun J. Deep residual learning for image recognition. arXiv:1512.03385.",
    r"efficientnet_b\d": "Tan M, Le QV. EfficientNet: rethinking model scaling for convolutional neural networks. "
    "arXiv:1905.11946.",
    r"\bconvnext_": "Liu Z, et al. A ConvNet for the 2020s. arXiv:2201.03545.",
    r"\bvit_": "Dosovitskiy A, et al. An image is worth 16x16 words: transformers for image recognition at scale. "
    "arXiv:2010.11929.",
    "dinov2": "Oquab M, et al. DINOv2: learning robust visual features without supervision. arXiv:2304.07193.",
    r"retfound(?!.green)": "Zhou Y, et al. A foundation model for generalizable disease detection from retinal images. "
    "Nature 2023;622:156-163.",
    "u-net": "Ronneberger O, Fischer P, Brox T. U-Net: convolutional networks for biomedical image segmentation. "
    "arXiv:1505.04597.",
    "curvelet": "Candès E, Demanet L, Donoho D, Ying L. Fast discrete curvelet transforms. Multiscale Model Simul "
    "2006;5:861-899.",
    "extreme learning": "Huang GB, Zhu QY, Siew CK. Extreme learning machine: theory and applications. Neurocomputing "
    "2006;70:489-501.",
    "adamw": "Loshchilov I, Hutter F. Decoupled weight decay regularization. arXiv:1711.05101.",
    "mixup": "Zhang H, Cisse M, Dauphin YN, Lopez-Paz D. mixup: beyond empirical risk minimization. arXiv:1710.09412.",
    "temperature": "Guo C, Pleiss G, Sun Y, Weinberger KQ. On calibration of modern neural networks. arXiv:1706.04599.",
    r"\bpytorch\b": "Paszke A, et al. PyTorch: an imperative style, high-performance deep learning library. "
    "arXiv:1912.01703.",
    "scikit-learn": "Pedregosa F, et al. Scikit-learn: machine learning in Python. J Mach Learn Res 2011;12:2825-2830.",
}


def cited(text: str) -> Sentence:
    """Return a sentence with the sources of the methods that it names, in the order in which it names them."""
    found = [(match.start(), source) for name, source in _SOURCES.items() if (match := re.search(name, text, re.I))]
    return text, [source for _, source in sorted(found)]
