"""How much memory it takes to train a network."""

import torch
from torch import Tensor

from retinalab.models.network import Network

_COPIES = 7  # of the weights: themselves, their gradients, Adam's two moments, the best epoch's two, a checkpoint


def training_memory(network: Network, batch_pixels: int) -> float:
    """Estimate the bytes for training in 32 bits on batches with so many pixels, from a pass over one image."""
    kept: dict[int, int] = {}

    def keep(tensor: Tensor) -> None:
        kept[tensor.data_ptr()] = tensor.numel() * tensor.element_size()

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(keep, lambda _: torch.empty(0)):
        network.eval()(network.example(1))
    weights = {parameter.data_ptr(): parameter.nbytes for parameter in network.parameters()}
    activations = sum(size for address, size in kept.items() if address not in weights)
    return _COPIES * sum(weights.values()) + activations * batch_pixels / network.recipe.input_size**2
