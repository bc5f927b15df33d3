"""A GPU made of NumPy: it executes the compiler's PTX, and watches every access.

Read it in this order: `ptx` parses, `inline` and `flow` arrange the code, `machine` runs it for
thousands of threads at once, and `arithmetic`, `accesses`, `warps` and `matrices` say what each
instruction does. `run` puts a launch together. `checks` finds faults, and `counting` counts memory
traffic. `unrolling` and `bundles` only make it quicker, and can be left until last.
"""
