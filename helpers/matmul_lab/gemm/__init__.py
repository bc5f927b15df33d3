"""The course's own kernels, their launchers, and the products built on them."""
