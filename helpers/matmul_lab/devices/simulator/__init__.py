"""A GPU made of NumPy: it executes the compiler's PTX, and watches every access.

Read it in this order:

1. `ptx` parses the text into `instruction`s, and `opcodes` is the table of what each one takes.
2. `inline` and `flow` arrange the code, and `loader` makes an executable of it.
3. `machine` runs that for a `batch` of thousands of threads at once, on the `memory` that
   `allocator` and `layout` provide. `loops` tells an endless loop from a long one.
4. `computing` (with `arithmetic`), `accesses`, `atomics`, `async_copies`, `warps`, `matrices` and
   `printf` say what each instruction does.
5. `passes` and `run` put a launch together, and `device` offers it to the rest of the library.
6. `checks` finds faults, `explain` puts them into words, and `counting` counts memory traffic.
7. `sampling` and `costs` run a part of a launch, so that its time can be predicted.
8. `provenance` follows a wrong number back to the elements that it was made of.

`unrolling` and `bundles` only make it quicker, and can be left until last.
"""
