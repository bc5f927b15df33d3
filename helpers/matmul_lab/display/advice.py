"""What usually helps a kernel that runs short of each resource."""

from ..results.predictions import Resource

ADVICE = {
    Resource.ISSUE: (
        "Do the same work in fewer instructions. Give each thread more results, so that a load "
        "and its index arithmetic serve many multiply-adds (lesson 13), and load four floats at "
        "a time (lesson 14)."
    ),
    Resource.FLOAT32: (
        "This is the limit to aim for: the time goes on the arithmetic itself. Only fewer "
        "operations will help, or tensor cores (lesson 18)."
    ),
    Resource.INTEGER: (
        "Unless the data are integers, this is index arithmetic. Take it out of the inner loop, "
        "make tile sizes constants (lesson 09), and avoid / and % by a variable."
    ),
    Resource.FLOAT64: (
        "Use float32 if it is accurate enough. In C++, write 0.5f and not 0.5; in Numba, "
        "float32(0) and not 0.0 (lesson 10)."
    ),
    Resource.SPECIAL: (
        "Divisions, roots, exponentials and conversions between types share one narrow unit. "
        "Work out each once and keep it, multiply by a reciprocal, and keep to one type."
    ),
    Resource.TENSOR: (
        "The time goes on the products themselves. Only Hopper's own instructions, or a "
        "narrower type, do them faster (lesson 18)."
    ),
    Resource.L1: (
        "First make each request cheap: let threadIdx.x move along the last index (lesson 03), "
        "and remove bank conflicts (lesson 06). Then make fewer, by using each loaded value "
        "several times (lessons 04 and 13)."
    ),
    Resource.SPILLS: (
        "Keep fewer values in each thread, or allow it more registers with __launch_bounds__ "
        "(lesson 13). An array stays in registers only if all its indices are known to the "
        "compiler."
    ),
    Resource.L2: (
        "Use the whole of each sector, in stores as in loads (lesson 03), and let a block use "
        "what it has fetched more often, with larger tiles (lessons 04 and 13)."
    ),
    Resource.DRAM: (
        "If each byte crosses only once, the kernel is as fast as a copy, and nothing but less "
        "data will help (lesson 07). If not, use whole sectors (lesson 03), and reuse values "
        "from shared memory (lesson 04)."
    ),
    Resource.ATOMICS: (
        "Atomics on one address are serialised. Add up within each warp or block first, and "
        "let one thread add that total (lesson 07)."
    ),
    Resource.BLOCK_STARTS: (
        "The blocks end faster than the GPU can start them. Use larger blocks, such as 256 "
        "threads, or give each thread several elements."
    ),
    Resource.LATENCY: (
        "The warps spend their time waiting, with too few others to run meanwhile. Raise the "
        "occupancy (lesson 09), share the work among more blocks (lesson 07), or let each thread "
        "start several loads before it needs the first (lesson 14)."
    ),
    Resource.LAUNCH: (
        "There is too little work to repay a launch. Do more in each one, by joining kernels or "
        "by taking many small problems together."
    ),
}
