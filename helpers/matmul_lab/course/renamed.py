"""The names that lessons had in version 0.1, which learners' and teachers' folders still use."""

import hashlib
import json
from pathlib import Path

NEW_NAMES = {
    "00_start_here": "00_part1_start_here",
    "01_cpu_triple_loop": "01_part1_triple_loop",
    "02_naive_kernel": "02_part1_naive_kernel",
    "02b_whole_programs": "10_part2_whole_programs",
    "03_any_shape_and_coalescing": "03_part1_coalescing",
    "03b_warps_and_waiting": "08_part2_warps_and_waiting",
    "04_shared_memory_tiling": "04_part1_tiles",
    "05_edges_banks_occupancy": "06_part1_edges_and_banks",
    "05b_tile_size_and_occupancy": "09_part2_occupancy",
    "06_matrix_vector": "07_part1_matrix_vector",
    "07_bug_hunt": "11_part2_bug_hunt",
    "07b_bugs_on_the_host": "12_part2_bugs_on_the_host",
    "08_register_tiling": "13_part3_register_tiling",
    "09_chasing_cublas": "14_part3_chasing_cublas",
    "09b_pipelines_and_waves": "15_part3_pipelines_and_waves",
    "09c_small_and_skinny": "16_part3_optional_small_and_skinny",
    "10_capstone": "17_part3_capstone",
    "11_tensor_cores": "18_part4_tensor_cores",
    "11a_mma_and_stages": "19_part4_mma_and_swizzles",
    "11b_hopper": "21_part4_optional_hopper",
    "12_practice": "23_part5_practice",
    "13_real_work": "24_part5_real_work",
}
# The digests of the copies that `matmul-lab open` made of them.
_AS_HANDED_OUT = """
    bb176059d5932f25 300b92a62d1c3525 bcf4467a8e78d6a5 13140c3687ed7f95 62997922654554fc
    c83cc373cbf43702 1b1bb5f0ee418d4c 3f23bd7f1c62c6cb f4b493ad730dbb58 32c90fce632792de
    a6d296942c76833e 59b822fd5de334bb adcb07af9d8e7675 4a422823aea0c631 d5736e767d305e50
    efeb3b6629abed8c f8268af4584fceee 5f691bf266794705 569222605abcf129 e62c376ac1cfe8db
    7b6c45df4d1f875b ada2eecfeed2b2da 7ff550bc158f2c78 a7fc042f5c01e249 65e1b662d49ef4f3
    1c03a8fb0d6d4782 645a745d87f765ae 20e7c69c866e9649 359b5eb63d519060 4d5b1e58f6205b5e
    eb94aa3caa9b47fd 1b4efa6417cf9796 7a68ea71b62682e4 f9b5a0cc09713790
"""


def current(name: str) -> str:
    """A notebook's file name as it is now."""
    stem = name.removesuffix(".ipynb")
    return f"{NEW_NAMES[stem]}.ipynb" if stem in NEW_NAMES else name


def is_untouched(copy: Path) -> bool:
    """Whether a learner's copy is just as it was handed out."""
    try:
        text = json.dumps(json.loads(copy.read_bytes()), sort_keys=True)
    except (ValueError, OSError):
        return False
    return hashlib.sha256(text.encode()).hexdigest()[:16] in _AS_HANDED_OUT.split()
