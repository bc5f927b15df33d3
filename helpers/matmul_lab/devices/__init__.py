"""Where arrays live and kernels run: a GPU, the simulator, and a dry run."""
