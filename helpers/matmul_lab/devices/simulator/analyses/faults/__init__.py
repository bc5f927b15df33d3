"""Find a kernel's faults. `explain` puts them into words."""
