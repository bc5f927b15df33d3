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
_IN_ORDER = (TURING, AMPERE, HOPPER, HOPPER_ONLY)

# What the log of a failed compilation holds when the source needs at least this architecture.
_SIGNS = {
    HOPPER_ONLY: r"'(wgmma|setmaxnreg)\b.* not supported on|requires \.target sm_90a|SM_90a",
    HOPPER: r"requires \.target sm_(8[1-9]|90)|before_SM_90|error.*__cluster"
    r"|\"cooperative_groups\" has no member \"(this_cluster|cluster_group)",
    AMPERE: r"requires \.target sm_80|before_SM_80|\"__reduce_\w+_sync\"|precision::tf32"
    r"|incomplete type \"nvcuda::wmma::fragment<.*(bfloat16|double)",
}
_ANY_NEWER = r"not supported (on \.target|for this GPU architecture)"


def next_to_try(failed: Architecture, log: str) -> Architecture | None:
    """A newer architecture that may cure the errors of `log`; None for ordinary errors."""
    newer = _IN_ORDER[_IN_ORDER.index(failed) + 1 :]
    for each in reversed(newer):
        if re.search(_SIGNS[each], log):
            return each
    return newer[0] if newer and re.search(_ANY_NEWER, log) else None
