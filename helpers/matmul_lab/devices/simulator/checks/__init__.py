"""Find a kernel's faults, and put them into words."""
