"""Generated retinal images, for the demo and for tests."""
