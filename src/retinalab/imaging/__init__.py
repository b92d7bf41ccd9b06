"""Image reading and processing on arrays."""
