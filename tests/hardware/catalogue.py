"""Every case, by name."""

from . import cuda_cases, hopper_cases, matrix_cases, printf_cases, ptx_cases, warp_cases

EXACT = [*ptx_cases.EXACT, *cuda_cases.EXACT, *matrix_cases.EXACT, *printf_cases.EXACT]
EXACT += [*warp_cases.EXACT, *hopper_cases.EXACT]
APPROXIMATE = [*ptx_cases.APPROXIMATE, *cuda_cases.APPROXIMATE]
CASES = {case.name: case for case in (*EXACT, *APPROXIMATE, printf_cases.UNPORTABLE)}
