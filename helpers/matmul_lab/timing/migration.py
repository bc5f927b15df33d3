"""Bring the entries of an older recording up to the present format.

Format 1 keyed a GPU-only cell by its text alone, and format 2 adds what the cell uses. For the
released lessons we know what that was. Every other entry keeps its key.
"""

from typing import Any

# Each cell's key in format 2, and its keys in format 1, the later one first.
_CELLS = {
    "b18dedae34c6f6dc ec2667a2eac7c0fb": ("b18dedae34c6f6dc", "5c82bad5c8b2ca5d"),  # lesson 02
    "3a589ba9fe546749": ("3a589ba9fe546749", "5d7428d3a036c552"),  # 10
    "315d963391e627cc 495434fadc0746f9": ("315d963391e627cc", "5f3f74c60dd03409"),  # 10
    "758404bbbd2fec56 6d6cdb48384d00cd": ("758404bbbd2fec56", "2b95554bbc117784"),  # 07
    "ecf94e647df7072a": ("ecf94e647df7072a", "912ef49cf601bc1c"),  # 12
    "4b6742e120c9761b b062bcc32fc7eddc": ("4b6742e120c9761b", "ee08f766fb976fcc"),  # 21
    "fdf18c3d5b04eb93 5f0312ae66ca6665": ("fdf18c3d5b04eb93",),  # 21
    "919b443cd1b49a13 687b2a30b31bd30a": ("919b443cd1b49a13",),  # 13
    "7fd4a6db94712dc8 687b2a30b31bd30a": ("7fd4a6db94712dc8",),  # 13
    "1ae8803b0db8fcc0 687b2a30b31bd30a": ("1ae8803b0db8fcc0",),  # 13
}


def from_format_1(entries: dict[str, Any]) -> dict[str, Any]:
    """The same entries, in the same order, under the keys of format 2."""
    moves = {next((k for k in old if k in entries), None): new for new, old in _CELLS.items()}
    return {moves.get(key, key): entry for key, entry in entries.items()}
