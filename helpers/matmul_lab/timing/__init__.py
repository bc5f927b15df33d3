"""How fast is it? Measuring on a GPU, and recordings for machines without one."""
