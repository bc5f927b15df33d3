"""Small kernels whose results on a real GPU are kept in `tests/data/hardware/`."""
