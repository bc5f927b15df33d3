import math

from numba import cuda


@cuda.jit
def numba_sigmoid(x, out):
    i = cuda.grid(1)
    if i < x.shape[0]:
        out[i] = 1.0 / (1.0 + math.exp(-2.0 * x[i]))
