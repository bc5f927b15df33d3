"""NVIDIA's portable assembly language, as far as it can be understood without running it.

`parser` turns the text into `instruction`s, and `opcodes` is the table of what each one is.
`inline` flattens a kernel's calls, and `flow` cuts it into basic blocks. `values` has its types.
"""
