"""Pick a source's device code out, and write the text that the compiler is given.

A run-time compiler takes no host code, so that is blanked. Blanking keeps every line in its place,
so the compiler's line numbers are the learner's.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from . import cuda_marks, standard
from .declarations import Declaration, Kind, after_type
from .headers import included_name
from .lexer import blank, edited, lex, spell
from .outline import Outline
from .syntax import declarators
from .templates import Instance, Specialization

_HOST_PRAGMA = re.compile(r"#\s*pragma\s+(once|omp|acc|comment|warning|GCC|clang|(end)?region)\b")
_LOOP_PRAGMA = re.compile(r"#\s*pragma\s+(no)?unroll\b")
# The symbols of `static` variables are made from the first external name, or else from the
# process's number. With this one they are the same in every build.
_FIRST_NAME = "__device__ char __lab_module = 1;\n"


@dataclass(frozen=True)
class Rejections:
    """What the compiler has turned down: declarations by their keys, and names of kernels."""

    declarations: frozenset[object] = frozenset()
    bodies: frozenset[object] = frozenset()  # of member functions that are still declared
    expressions: frozenset[str] = frozenset()
    ambiguous: frozenset[str] = frozenset()  # functions that it had no overload of for a call


def words_of(texts: Iterable[str]) -> set[str]:
    return {token.text for text in texts for token in lex(text)}


class DeviceCode:
    """What is kept of an outline: all that is the device's, or `only` what some names need."""

    def __init__(
        self,
        outline: Outline,
        defines: Mapping[str, str],
        rejections: Rejections,
        only: Sequence[str] | None = None,
        wanted: Sequence[Specialization] | None = None,
    ) -> None:
        self.outline, self._defines, self._rejections = outline, defines, rejections
        is_whole = only is None
        if wanted is None and is_whole:
            self.instances = outline.templates.instances(defines, rejections.expressions)
        else:
            self.instances = outline.templates.exactly(wanted or ())
        self.expressions = tuple(i.expression for i in self.instances if i.expression)
        kinds = (Kind.KERNEL, Kind.DEVICE, Kind.CONTEXT) if is_whole else (Kind.CONTEXT,)
        roots = (d for d in outline.declarations if d.kind in kinds)
        pragmas = (_LOOP_PRAGMA.match(token.text) for token in outline.code.directives)
        counts = [found.string[found.end() :] for found in pragmas if found]  # may name constants
        words = words_of([*self.expressions, *(only or counts)])
        self.kept, self.words = outline.reached(roots, words, rejections.declarations)

    def used_by(self, instances: Sequence[Instance]) -> set[Declaration]:
        """The declarations that these kernels may depend on."""
        words = words_of(instance.spelling for instance in instances)
        roots = (instance.declaration for instance in instances)
        return self.outline.reached(roots, words, self._rejections.declarations)[0]

    def variables(self) -> dict[str, bool]:
        """What may be variables of the device, by full name, and which have initializers."""
        found: dict[str, bool] = {}
        for declaration in self.kept:
            if declaration.kind is Kind.DEVICE and declaration.body is None:
                for variable in declarators(after_type(declaration.head)):
                    name = declaration.scope + variable.name.text
                    found[name] = found.get(name, False) or variable.has_initializer
        return found

    def _dropped(self) -> set[int]:
        """The numbers of the tokens to blank."""
        dropped: set[int] = set()
        for declaration in self.outline.declarations:
            if declaration not in self.kept:
                dropped.update(declaration.span)
            for method in declaration.methods:
                if method.key in self._rejections.declarations:
                    dropped.update(method.span)
                elif method.key in self._rejections.bodies and method.body:
                    dropped.update(range(method.body, method.span.stop))
        return dropped

    def _additions(self, dropped: set[int], marked: bool) -> dict[int, str]:
        """The text to put after each token."""
        added: dict[int, str] = defaultdict(str)
        for declaration in self.kept:
            for token, text in cuda_marks.marks(declaration.nodes) if marked else ():
                added[token] += "" if token in dropped else text
            for method in declaration.methods:
                if method.body in dropped and method.span.start not in dropped:
                    added[method.span[-1]] += ";"
        for number, (first, second) in enumerate(itertools.pairwise(self.outline.tokens)):
            if first.text == '"C"' and not second.is_spaced:
                added[number] += " "  # or NVRTC takes `"C"__global__` for one token
        for instance in self.instances:
            added[instance.declaration.span[-1]] += instance.alias
        return {token: text for token, text in added.items() if text}

    def _edits(self, marked: bool) -> Iterator[tuple[int, int, str]]:
        tokens, text = self.outline.tokens, self.outline.joined.text
        dropped = self._dropped()
        added = self._additions(dropped, marked)
        # The tokens that one use of a macro made share a place. To change one, write them all out.
        for start, group in itertools.groupby(range(len(tokens)), lambda n: tokens[n].start):
            numbers = list(group)
            end, kept = tokens[numbers[0]].end, set(numbers) - dropped
            if not kept:
                yield start, end, blank(text[start:end]) + added.get(numbers[-1], "")
            elif len(kept) < len(numbers) or any(n in added for n in numbers[:-1]):
                new = {n: (tokens[n].text if n in kept else "") + added.get(n, "") for n in numbers}
                written = spell(tokens[n]._replace(text=new[n]) for n in numbers)
                yield start, end, f" {written} " + "\n" * text.count("\n", start, end)
            elif numbers[-1] in added:
                yield end, end, added[numbers[-1]]
        yield from self._directive_edits({tokens[n].start for n in dropped})

    def _directive_edits(self, blanked: set[int]) -> Iterator[tuple[int, int, str]]:
        tokens = self.outline.joined.tokens
        for token, following in zip(tokens, [*tokens[1:], tokens[-1]], strict=True):
            if token.is_directive:
                header = included_name(token)
                is_host_header = header is not None and not self.outline.keeps_header(header)
                is_host_loop = following.start in blanked and _LOOP_PRAGMA.match(token.text)
                if is_host_header or is_host_loop or _HOST_PRAGMA.match(token.text):
                    yield token.start, token.end, blank(token.text)

    def _standard_names(self) -> str:
        """What the headers that were left out would have declared."""
        outline = self.outline
        pairs = itertools.pairwise(outline.tokens)
        own = {name.text for name, after in pairs if after.text == "="} | set(outline.code.macros)
        words = self.words - own - {name for d in self.kept if not d.scope for name in d.names}
        parts = [
            standard.types(words),
            *map(standard.promotion, sorted(self._rejections.ambiguous)),
        ]
        if not all(map(standard.is_well_known, outline.left_out)):
            parts.append(standard.implied_headers(words))
        parts.append(standard.implied_headers(words & words_of(self._defines.values())))
        if "cub" in words and any("cub/" in header for header in outline.left_out):
            parts.append(standard.cub_headers(self.words, outline.has_header))
        if "std" in words or "cub" in words:
            tokens = (outline.tokens[d.span.start : d.span.stop] for d in self.kept)
            code = " ".join([*(token.text for run in tokens for token in run), *self.expressions])
            qualified = set(re.findall(r"(?<!cuda :: )\bstd ?:: ?(\w+)", code))
            qualified |= standard.WANTED_BY_CUB if "cub" in words else set()
            bare = words if "using namespace std ;" in code else set()
            parts = [standard.types(qualified - words), *parts]
            parts.append(standard.namespace_std(qualified, bare))
        if "NDEBUG" in self._defines:  # the compiler's own `assert` was defined before that was
            parts.append("#undef assert\n#define assert(...) ((void)0)\n")
        return "".join(parts) + standard.macros(words)

    def text(self, macros: str, marked: bool = False) -> str:
        """What to compile, after the directives `macros`. A checking build is `marked`."""
        opening = [
            '#line 1 "<prelude>"\n',
            _FIRST_NAME if self._may_have_private_variables else "",
            self._standard_names(),
            cuda_marks.PRELUDE if marked else "",
            macros,
        ]
        code = edited(self.outline.joined.text, self._edits(marked))
        return "".join([*opening, code]).replace("\0", " ")

    @property
    def _may_have_private_variables(self) -> bool:
        """Whether a variable may be in a namespace, where `static` gives it a symbol of its own."""
        return "namespace" in (token.text for token in self.outline.tokens) and bool(
            self.variables()
        )
