"""A source's declarations and headers, and which declarations refer to which."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from . import standard
from .declarations import Declaration, Kind, declarations_of
from .headers import Joined, included_name
from .preprocessor import Preprocessed
from .templates import Templates
from .toolchain import Toolchain

_HOST = (Kind.HOST_FUNCTION, Kind.HOST_VARIABLE)


class Outline:
    """The declarations of a source, as the preprocessor leaves it for one architecture."""

    def __init__(self, joined: Joined, code: Preprocessed, toolchain: Toolchain) -> None:
        self.joined, self.code, self.tokens = joined, code, code.tokens
        self.declarations = declarations_of(code.tokens)
        self.templates = Templates(joined.text, code, self.declarations)
        self.has_header = toolchain.has_header
        included = filter(None, map(included_name, code.directives))
        self.left_out = [name for name in dict.fromkeys(included) if not self.keeps_header(name)]
        self._by_name = defaultdict(list)
        for declaration in self.declarations:
            for name in declaration.names:
                self._by_name[name].append(declaration)

    def keeps_header(self, name: str) -> bool:
        return standard.is_for_device(name) and self.has_header(name)

    @property
    def unknown_headers(self) -> list[str]:
        """The headers that were left out and that are neither the language's nor CUDA's."""
        return [
            h for h in self.left_out if not standard.is_well_known(h) and not self.has_header(h)
        ]

    @property
    def host(self) -> list[Declaration]:
        """The functions and variables that only the host has."""
        return [d for d in self.declarations if d.kind in _HOST and d.names]

    def place(self, token: int) -> tuple[str, int]:
        """The file and the line of a token."""
        return self.joined.place(self.tokens[token].start)

    def reached(
        self, roots: Iterable[Declaration], words: Iterable[str], barred: Collection[object] = ()
    ) -> tuple[set[Declaration], set[str]]:
        """These declarations with all that they or the words refer to, and every word of those."""
        found = {root for root in roots if root.key not in barred}
        pending, seen = {"operator", *words}.union(*(root.words for root in found)), set[str]()
        while pending:
            seen.add(word := pending.pop())
            named = (d for d in self._by_name.get(word, ()) if d.kind not in _HOST)
            new = {d for d in named if d.key not in barred} - found
            found |= new
            pending |= self.code.macros.get(word, frozenset()).union(*(d.words for d in new)) - seen
        return found, seen
