"""Lanes that work together, and asynchronous copies."""

from . import operands as of
from .tables import BLOCK, ampere_expressions, expressions, forms, statements

WORDS = of.integer_triples(32)[:, 192:]  # a few corner values, and all the random ones
LOW, HIGH = "0xfffu", "0xfffff000u"


def _in_two_groups(call):
    return f"i % 32 < 12 ? {call.format(LOW)} : {call.format(HIGH)}"


def _copies():
    """Each copy's low and high words, in a slot that held other bytes."""
    setup = f"""__shared__ __align__(16) u64 slots[{BLOCK}][2];
    u64* slot = slots[threadIdx.x];
    unsigned to = __cvta_generic_to_shared(slot);"""
    copies = forms("ca [4|8|16]", "cg 16", "[ca|cg] 16, [0|5|8|13|%2]", "ca 8, [0|3]", "ca 4, 1")
    waits = {
        "wait_all": "cp.async.wait_all;",
        "wait_group 0": "cp.async.commit_group; cp.async.wait_group 0;",
        "wait_group 1": "cp.async.commit_group; cp.async.commit_group; cp.async.wait_group 1;",
    }
    rows = {}
    for copy, wait in [*((copy, "wait_all") for copy in copies), *(("cg 16", w) for w in waits)]:
        cache, sizes = copy.split(" ", 1)
        code = f"cp.async.{cache}.shared.global [%0], [%1], {sizes}; {waits[wait]}"
        for word in (0, 1):
            rows[f"{copy}; {wait}; word {word}"] = f"""slot[0] = slot[1] = ~0ull;
            asm volatile("{code}" :: "r"(to), "l"(source), "r"(i % 17) : "memory");
            *out = slot[{word}];"""
    setup += "const u64* source = in + 2 * i;"
    return statements("async_copies", "u64", of.integer_triples(64)[:, 256:], rows, setup)


# fmt: off
EXACT = [
    expressions(
        "warps", "unsigned", WORDS,
        "__match_any_sync(~0u, [a % 5|(u64)(a % 3) << 32 ^ b % 2])",
        _in_two_groups("__match_any_sync({}, a % 3)"),
        "__match_all_sync(~0u, [a|i / 32|(u64)(i / 48) << 32], (int*)(scratch + i))",
        "(__match_all_sync(~0u, i / 48, (int*)(scratch + i)), *(int*)(scratch + i))",
        _in_two_groups("__match_all_sync({}, i % 32 / 16, (int*)(scratch + i))"),
        _in_two_groups("__ballot_sync({}, a & 1)"), _in_two_groups("__uni_sync({}, i % 32 < 14)"),
        "__shfl[|_up|_down|_xor]_sync(~0u, a, b % 37, [32|8])",
        "i % 3 ? __shfl_sync(~0u, a, 3) * 3 : __shfl_sync(~0u, b, 7) + 1",
        "a & 4 ? __shfl_xor_sync(~0u, a, 1) * 3 : __shfl_xor_sync(~0u, b, 2) + 1",
        "i % 3 ? __ballot_sync(~0u, a & 1) * 3 : __ballot_sync(~0u, b & 2) + 1",
        "i % 3 ? __any_sync(~0u, a == 7) * 3 : __any_sync(~0u, b == 2) + 1",
    ),
    ampere_expressions(
        "warp_reductions", "unsigned", WORDS,
        "__reduce_[add|min|max|and|or|xor]_sync(~0u, b)", "__reduce_[min|max]_sync(~0u, (int)b)",
        *(
            _in_two_groups(f"__reduce_{name}_sync({{}}, b)")
            for name in ("add", "min", "max", "and", "or", "xor")
        ),
    ),
    _copies(),
]
# fmt: on
