"""CUDA's own model: allocations, launches, and what a device must do with them."""
