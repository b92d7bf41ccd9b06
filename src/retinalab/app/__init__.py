"""The local web app of `retinalab serve`."""
