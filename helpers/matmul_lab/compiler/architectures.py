"""Which GPUs can run a source, as the compiler's complaints about older ones tell."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    """What a source is compiled for. Code for `sm_90a` runs on `sm_90` and on nothing newer."""

    number: int
    suffix: str
    example: str

    def __str__(self) -> str:
        return f"{self.number}{self.suffix}"

    def runs_on(self, arch: int) -> bool:
        return arch == self.number if self.suffix else arch >= self.number

    def refusal(self, kernel: str, device: str, arch: int) -> str:
        """Why a device of `sm_<arch>` cannot run a kernel that needs this architecture."""
        capability = f"{self.number / 10} {'exactly' if self.suffix else 'or higher'}"
        return (
            f"`{kernel}` needs sm_{self}: a GPU of compute capability {capability}, such as "
            f"{self.example}. It cannot run on {device}, which has {arch / 10}."
        )


TURING = Architecture(75, "", "a T4")
AMPERE = Architecture(80, "", "an A100")
HOPPER = Architecture(90, "", "an H100")
HOPPER_ONLY = Architecture(90, "a", "an H100")
_IN_ORDER = (
    TURING,
    AMPERE,
    Architecture(86, "", "an RTX 3090"),
    Architecture(89, "", "an L4 or an RTX 4090"),
    HOPPER,
    HOPPER_ONLY,
    Architecture(100, "", "a B200"),
    Architecture(100, "a", "a B200"),
    Architecture(120, "", "an RTX 5090"),
    Architecture(120, "a", "an RTX 5090"),
)


def named(number: int, suffix: str) -> Architecture:
    """The one that PTX's `.target` names. Code for an older GPU than ours runs on our oldest."""
    if number < TURING.number:
        return TURING
    known = (arch for arch in _IN_ORDER if (arch.number, arch.suffix) == (number, suffix))
    return next(known, Architecture(number, suffix, "the one that it was compiled for"))


def newer_than(oldest: Architecture) -> list[Architecture]:
    """The others whose GPUs can run what `oldest` does."""
    newer = (arch for arch in _IN_ORDER if arch.number > oldest.number and not arch.suffix)
    return [] if oldest.suffix else list(newer)


_NAMED = re.compile(r"(?:requires \.target sm|before_SM|supported_\w*SM)_(\d+a?)")
# What else the log of a failed compilation holds when the source needs at least this architecture.
_SIGNS = {
    HOPPER_ONLY: r"'(wgmma|setmaxnreg)\b.* not supported on|SM_90a",
    HOPPER: r"error.*__cluster|\"cooperative_groups\" has no member \"(this_cluster|cluster_group)"
    r"|\"cuda::device(::experimental)?\" has no member",
    AMPERE: r"\"__reduce_\w+_sync\"|precision::tf32"
    r"|incomplete type \"nvcuda::wmma::fragment<.*(bfloat16|double)",
}
_ANY_NEWER = r"not supported (on \.target 'sm|for this GPU architecture)"


def next_to_try(failed: Architecture, log: str, tests_arch: bool = False) -> Architecture | None:
    """A newer architecture that may cure the errors of `log`; None for ordinary errors.

    A source that `tests_arch`, with `__CUDA_ARCH__`, may ask for one by an `#error`.
    """
    newer, named = _IN_ORDER[_IN_ORDER.index(failed) + 1 :], _NAMED.findall(log)
    for arch in reversed(newer):
        if str(arch) in named or (arch in _SIGNS and re.search(_SIGNS[arch], log)):
            return arch
    is_refused = re.search(_ANY_NEWER, log) or (tests_arch and "#error directive" in log)
    return newer[0] if newer and is_refused else None
