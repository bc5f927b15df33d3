"""Whole programs: the host's half is built and run as a process, and its CUDA calls come here."""
