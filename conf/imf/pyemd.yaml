# EMD-signal along rows and columns: seconds per image, so it works at the model's own size.
engine: pyemd
working_size: ${transforms.size}
