"""The everyday shapes on which `matmul-lab bench` compares us with cuBLAS: (M, N, K), or (M, N)."""

from ..runtime.memory import Shape


def _squares(*sides: int) -> list[Shape]:
    return [(side, side, side) for side in sides]


MIXES: dict[tuple[str, str], list[Shape]] = {
    ("matmul", "float32"): [
        *_squares(100, 128, 256, 384, 512, 640, 777, 1000, 1023, 1500, 2000, 3000),
        (311, 115, 312),
        # A few examples go through a layer, and then many.
        *((rows, 4096, 4096) for rows in (1, 10, 64)),
        (32, 11008, 4096),
        (128, 256, 784),
        (197, 768, 768),
        (512, 3072, 768),
        (256, 50257, 768),
        # Many rows give a few outputs each.
        (4096, 10, 4096),
        (60000, 10, 784),
        (100000, 64, 64),
        (8192, 128, 512),
        # Short sums, and long ones with few results.
        (4096, 4096, 32),
        (2048, 2048, 128),
        (64, 64, 65536),
        (512, 512, 8192),
        (20, 20, 100000),
    ],
    ("matmul", "float16"): [
        *_squares(256, 512, 1000, 1024, 1536, 2048, 3000, 4096),
        (4095, 4093, 4097),
        *((rows, 4096, 4096) for rows in (1, 64, 128)),
        (32, 11008, 4096),
        (512, 3072, 768),
        (256, 50257, 768),
        (8192, 1024, 1024),
    ],
    ("matmul", "float64"): [
        *_squares(200, 512, 999, 1024, 4096),
        (10, 4096, 4096),
        (64, 64, 65536),
    ],
    ("matvec", "float32"): [
        (100000, 16),
        (1000000, 3),
        (50000, 100),
        (1000, 1000),
        (100, 20000),
        (16, 100000),
    ],
}
