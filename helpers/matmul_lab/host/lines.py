"""From an address in a program's code to the line that it was compiled from."""

import bisect
import functools
import itertools
from collections.abc import Collection, Iterable
from pathlib import Path

from .sources import NOWHERE, Place


class LineTable:
    """It is read only when a mistake needs it. An executable that is not ELF has no lines."""

    def __init__(self, executable: Path, files: Collection[str]) -> None:
        self._executable, self._files = executable, files
        self.base = 0  # where the program was loaded

    @functools.cached_property
    def _ranges(self) -> list[tuple[int, int, Place]]:
        from elftools.common.exceptions import ELFError
        from elftools.elf.elffile import ELFFile

        found, files = [], {Path(file).name: file for file in self._files}
        with open(self._executable, "rb") as file:
            try:
                elf = ELFFile(file)
            except ELFError:
                return []
            base, dwarf = self.base if elf["e_type"] == "ET_DYN" else 0, elf.get_dwarf_info()
            for table in filter(None, map(dwarf.line_program_for_CU, dwarf.iter_CUs())):
                names = [Path(f.name.decode(errors="replace")).name for f in table["file_entry"]]
                first = 0 if table["version"] >= 5 else 1  # g++'s own objects have version 5
                own = {n: files[name] for n, name in enumerate(names, first) if name in files}
                rows = [entry.state for entry in table.get_entries() if entry.state] if own else []
                for row, after in itertools.pairwise(rows):
                    if row.file in own and row.line and not row.end_sequence:
                        place = Place(own[row.file], row.line)
                        found.append((base + row.address, base + after.address, place))
        return sorted(found)

    def first_known(self, addresses: Iterable[int]) -> Place:
        """The place of the first of these that lies in the learner's own code."""
        for address in addresses:
            index = bisect.bisect(self._ranges, address, key=lambda entry: entry[0]) - 1
            if index >= 0 and address < self._ranges[index][1]:
                return self._ranges[index][2]
        return NOWHERE
