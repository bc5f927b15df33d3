"""The instructions in which a warp's lanes work together on small matrices, for the tensor cores.

`nvcuda::wmma` compiles to `wmma.load`, `wmma.mma` and `wmma.store`. Kernels that want more control
use `ldmatrix` and `mma` directly. On Hopper, four warps share one `wgmma`.
"""

from . import products, squares, transfers, warpgroups

__all__ = ["products", "squares", "transfers", "warpgroups"]
