"""Work out where a number in memory came from.

`log` runs launches and writes down each instruction that handles loaded data. `sources` reads the
log backwards, from one thread's value to the element or the arithmetic that it is a copy of.
`terms` takes that arithmetic apart into a sum of products. `readers` looks the other way.
`lanes` knows where the matrix instructions put each element, and `not_finite` finds the first NaN.
"""
