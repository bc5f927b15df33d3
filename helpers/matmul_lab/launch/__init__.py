"""Kernels and arrays as a learner handles them, alike on both devices."""
