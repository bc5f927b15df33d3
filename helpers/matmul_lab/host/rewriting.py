"""Make plain C++ of the host's half of a preprocessed CUDA file, as nvcc's front end does.

A kernel becomes a stub that passes its arguments to the runtime, `<<< >>>` becomes a call, and
other device code goes. No line moves, so the compiler's line numbers are the learner's.
"""

import bisect
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from ..compiler.declarations import Declaration, Kind, declarations_of
from ..compiler.lexer import Token, edited, lex, spell
from ..compiler.syntax import (
    BracketError,
    Declarator,
    Node,
    declarators,
    parameter_list,
    sequences,
    simplified,
    split_at_commas,
    texts,
)
from . import lacking
from .sources import Place

TAG = "__lab_kernel"  # a type inside each stub, whose full name is therefore the kernel's
_LINE_MARKER = re.compile(r'^# (\d+) "([^"\n]*)".*\n', re.M)
_MARKS = {"__global__", "__device__", "__host__", "__constant__", "__managed__", "__shared__"}
_MARKS |= {"__grid_constant__", "__noinline__"}
_MARKS_WITH_ARGUMENTS = {"__launch_bounds__", "__maxnreg__", "__cluster_dims__"}
_DEVICE_NAMESPACES = {"cooperative_groups", "cg", "wmma", "nvcuda", "cub", "cuda"}
# What `cpp/device_library.h` gives the host of `cuda::`.
_ON_HOST = re.compile(r"barrier|pipeline(_shared_state)?|thread_scope\w*|ceil_div|round_(up|down)")
_KEYWORDS = {"if", "while", "for", "else", "do", "return", "constexpr"}
_BEFORE_A_STATEMENT = ("", ";", "{}", "()", "else")
_TYPE_WORDS = {"void", "bool", "char", "short", "int", "long", "float", "double", "unsigned"}
_QUALIFIERS = {"const", "volatile", "struct", "class", "enum", "__grid_constant__"}
_COPIES = {"cudaMemcpy", "cudaMemcpyAsync"}
_VARIABLE = re.compile(r"(& )?(?!nullptr|__null)[A-Za-z_]\w*")


class Unwritable(Exception):
    """A mistake that nvcc would refuse, and that the plain C++ would hide or garble."""

    def __init__(self, message: str, place: Place) -> None:
        super().__init__(message)
        self.place = place


@dataclass
class Mends:
    """What the host's compiler has refused, in a program that nvcc would build."""

    lacks: dict[str, str] = field(default_factory=dict)  # as `lacking` has them
    bare_returns: set[Place] = field(default_factory=set)  # in functions that have a result


class Preprocessed:
    """The preprocessor's output, with the tokens that come from the learner's own files."""

    def __init__(self, text: str, own_files: Collection[str]) -> None:
        self.text, self._markers = text, list(_LINE_MARKER.finditer(text))
        ends = [*(marker.start() for marker in self._markers[1:]), len(text)]
        own = [(m.end(), e) for m, e in zip(self._markers, ends, strict=True) if m[2] in own_files]
        found = [token for start, end in own for token in lex(text[start:end], start)]
        self.tokens = [token for token in found if not token.is_directive]
        self.pragmas = [token for token in found if token.is_directive]

    @property
    def files(self) -> set[str]:
        """The names of all that were read."""
        return {marker[2] for marker in self._markers}

    def place(self, token: Token) -> Place:
        marker = self._markers[bisect.bisect(self._markers, token.start, key=re.Match.end) - 1]
        return Place(marker[2], int(marker[1]) + self.text.count("\n", marker.end(), token.start))


def _is_function(declaration: Declaration) -> bool:
    return parameter_list(declaration.head) is not None


def _marks(declaration: Declaration) -> set[str]:
    return {*texts(declaration.head)} & {*_MARKS, "constexpr"}


def _is_device_only(function: Declaration) -> bool:
    marks = _marks(function)
    return (
        _is_function(function) and "__device__" in marks and not marks & {"__host__", "constexpr"}
    )


def _owner(function: Declaration) -> str:
    """The class in `Grid::size`, or "" for a plain function."""
    words = [word for word in texts(function.head[: parameter_list(function.head)]) if word != "<>"]
    return words[-3] if words[-2:-1] == ["::"] and words[:-2] else ""


def _types_among(words: Sequence[str]) -> Iterator[str]:
    """The names that stand where a type does, unlike the member in `int tile;`."""
    for before, word, after in zip(words, words[1:], words[2:], strict=False):
        is_aliased = words[0] == "using" and before == "="
        if is_aliased or before == "typedef" or after.isidentifier() or after == "::":
            yield word


def _start_of_callee(nodes: Sequence[Node], end: int) -> int:
    """Where the kernel's name starts, in the likes of `ns::add<4>`, `table[i]` or `(*pointer)`."""

    def continues(index: int) -> bool:
        node = nodes[index] if index >= 0 else Node("", 0, 0)
        return node.text in (">", "[]") or (node.is_word and node.text not in _KEYWORDS)

    at = end - 1
    while at > 0:
        if nodes[at].text == ">":
            depth = 1
            while depth and at > 0:
                at -= 1
                depth += {">": 1, "<": -1}.get(nodes[at].text, 0)
            at -= 1
        elif nodes[at].text in ("[]", "()") and continues(at - 1):
            at -= 1
        elif nodes[at - 1].text in ("::", ".", "->"):
            if not continues(at - 2):
                return at - 1
            at -= 2
        else:
            break
    return max(at, 0)


class _Rewriter:
    def __init__(self, code: Preprocessed, unit: int, mends: Mends) -> None:
        self._mends = mends
        self._code, self._tokens, self._unit = code, code.tokens, unit
        self._new = [token.text for token in code.tokens]
        try:
            self._declarations = declarations_of(code.tokens)
        except BracketError as error:
            raise Unwritable(str(error), code.place(error.token)) from None

    def _replace(self, span: range, text: str = "") -> None:
        self._new[span.start : span.stop] = [text] + [""] * (len(span) - 1)

    def _replace_body(self, function: Declaration, statements: str) -> None:
        braces = function.nodes[-1]
        self._replace(range(braces.first, braces.last + 1), f"{{ {statements} }}")

    def _name_of(self, parameter: Declarator, number: int, end: int) -> str:
        """A parameter that has no name is given one."""
        before = [word for word in texts(parameter.before) if word not in _QUALIFIERS]
        if before and before[-1] != "::" and parameter.name.text not in _TYPE_WORDS:
            return parameter.name.text
        self._new[end] += f" __lab_{number}"
        return f"__lab_{number}"

    def _address(self, kernel: Declaration, types: Sequence[str]) -> str:
        """An expression for the stub's own address, by which some calls name a kernel."""
        words, arguments = texts(kernel.head), ""
        if "template" in words:
            listed = declarators(simplified(kernel.head[words.index("template") + 1].children))
            if not listed or any(not p.before or "::" in texts(p.before[-1:]) for p in listed):
                return "nullptr"  # it cannot be spelt without a name for each parameter
            names = (p.name.text + ("..." if "..." in texts(p.before) else "") for p in listed)
            arguments = f"<{', '.join(names)}>"
        qualifier = f"{owner}::" if (owner := _owner(kernel)) else f"::{kernel.scope}"
        return f"(const void*)(void (*)({', '.join(types)})){qualifier}{kernel.names[0]}{arguments}"

    def _stub(self, kernel: Declaration) -> None:
        listed = simplified(kernel.head[parameter_list(kernel.head) or 0].children)
        names, types = [], []
        for number, parameter in enumerate(
            declarators(listed) if texts(listed) != ["void"] else ()
        ):
            suffixes = [node for node in parameter.after if node.text != "[]"]
            name = self._name_of(parameter, number, [parameter.name, *suffixes][-1].last)
            pack = "..." if "..." in texts(parameter.before) else ""
            names.append(name + pack)
            types.append(f"decltype({name}){pack}")
        address = self._address(kernel, types)
        tag = f"struct {TAG} {{ static const void* function() {{ return {address}; }} }};"
        arguments = ", ".join([str(self._unit), TAG, *types])
        call = f"__lab::Kernel<{arguments}>::stub({', '.join(names)});"
        self._replace_body(kernel, f"{tag} {call}")

    def _enrol(self, variables: Declaration) -> None:
        words = texts(variables.head)
        if "__shared__" in words:
            return self._replace(variables.span)
        for found in declarators(variables.head) if "template" not in words else ():
            if "extern" not in words or found.has_initializer:
                name = found.name.text
                self._new[variables.span[-1]] += (
                    f" static __lab::Enrolled __lab_{found.name.first}{{{self._unit}, "
                    f'"{variables.scope}{name}", __builtin_addressof({name}), sizeof {name}, '
                    f"{str('__managed__' in words).lower()}}};"
                )

    def _device_functions(self) -> Iterator[tuple[Declaration, str]]:
        """Each with the class that it is a member of, if any."""
        marked = [(d, _owner(d)) for d in self._declarations if _is_device_only(d)]
        for outer in self._declarations:
            marked += [(m, "".join(outer.names[:1])) for m in outer.methods if _is_device_only(m)]
        yield from marked
        promised = {(owner, d.names) for d, owner in marked if d.body is None}
        unmarked = ((d, _owner(d)) for d in self._declarations if d.body and not _marks(d))
        yield from ((d, owner) for d, owner in unmarked if (owner, d.names) in promised)

    def _remove_device_types(self) -> None:
        """Types, constants and aliases go if they need the device's libraries, or one that went."""
        spaces, gone = set(_DEVICE_NAMESPACES), set[str]()
        for declaration in self._declarations:
            words = [word for number in declaration.span if (word := self._new[number])]
            needs_device = not gone.isdisjoint(_types_among(words)) or any(
                space in spaces and sign == "::" and not _ON_HOST.fullmatch(name)
                for space, sign, name in zip(words, words[1:], words[2:], strict=False)
            )
            if declaration.kind is Kind.CONTEXT:
                if words[0] == "namespace" and not spaces.isdisjoint(words[2:]):
                    spaces.add(words[1])
                elif needs_device and "namespace" not in words:
                    self._replace(declaration.span)
            elif declaration.kind is Kind.SHARED and needs_device and not _is_function(declaration):
                gone.update(declaration.names)
                self._replace(declaration.span)
            elif declaration.kind is Kind.SHARED:  # another namespace may have the same name
                gone.difference_update(declaration.names)

    def _remove_device_code(self) -> None:
        functions = list(self._device_functions())
        for function, owner in functions:
            is_constructor = function.names == (owner,)
            if function.body:
                self._replace_body(function, "" if is_constructor else "__lab::device_only();")
        for declaration in self._declarations:
            for method in (m for m in declaration.methods if "__global__" in _marks(m)):
                raise Unwritable(
                    "a kernel cannot be a member of a class. Move it outside.",
                    self._code.place(self._tokens[method.span[0]]),
                )
            marks, is_function = _marks(declaration), _is_function(declaration)
            if declaration.kind is Kind.KERNEL and declaration.names:
                self._stub(declaration)
            elif marks - {"constexpr", "__host__"} and not is_function:
                self._enrol(declaration)
        self._remove_device_types()
        # One that the host never names goes whole, since its parameters may be of device types.
        free = [function for function, owner in functions if not owner]
        inside = {number for function in free for number in function.span}
        named = {text for number, text in enumerate(self._new) if number not in inside}
        for function in free:
            if named.isdisjoint(function.names) or function.names == ("operator",):
                self._replace(function.span)

    def _rewrite_launch(self, nodes: Sequence[Node], opening: range) -> None:
        words = texts(nodes)
        ends = (i for i in range(opening.stop, len(nodes)) if words[i : i + 4] == [*">>>", "()"])
        if (end := next(ends, None)) is None or ";" in words[opening.stop : end]:
            raise Unwritable(
                "a launch is `kernel<<<grid, block>>>(arguments)`, with three of each sign.",
                self._code.place(self._tokens[nodes[opening.start].first]),
            )
        callee = range(nodes[_start_of_callee(nodes, opening.start)].first, nodes[opening[0]].first)
        self._replace(
            range(callee.start, nodes[opening[-1]].last + 1), "__lab::configure(__lab::Here(), "
        )
        name = spell(self._tokens[callee.start : callee.stop])
        self._replace(range(nodes[end].first, nodes[end + 2].last + 1), f"), {name}")

    def _rewrite_launches(self) -> None:
        everything = [d for outer in self._declarations for d in (outer, *outer.methods)]
        kernels = {n for d in everything if "__global__" in _marks(d) for n in d.names}
        kernels -= {n for d in everything if "__global__" not in _marks(d) for n in d.names}
        for nodes in (inner for d in self._declarations for inner in sequences(d.nodes)):
            words = ["", *texts(nodes), ""]
            for index, node in enumerate(nodes):
                before, after = words[index], words[index + 2]
                is_statement = before in _BEFORE_A_STATEMENT and words[index + 2 : index + 4] == [
                    "()",
                    ";",
                ]
                if self._new[node.first] != node.text or before == "operator":
                    continue
                if index and (node.text == "<<<" or (node.text, after) == ("<<", "<")):
                    self._rewrite_launch(
                        nodes, range(index, index + (2 if node.text == "<<" else 1))
                    )
                elif node.text in kernels and is_statement:
                    raise Unwritable(
                        f"`{node.text}` is a kernel, so a call needs a grid and a block: "
                        f"{node.text}<<<grid, block>>>(...).",
                        self._code.place(self._tokens[node.first]),
                    )

    def _remove_marks(self) -> None:
        for nodes in (inner for d in self._declarations for inner in sequences(d.nodes)):
            for node, after in zip(nodes, [*nodes[1:], nodes[-1]], strict=True):
                if self._new[node.first] != node.text or len(nodes) == 1:  # `__attribute__((x))`
                    continue
                if node.text in _MARKS_WITH_ARGUMENTS:
                    self._replace(range(node.first, after.last + 1))
                elif node.text in _MARKS:
                    self._new[node.first] = ""

    def _measure_copies(self) -> None:
        """Tell the runtime the size of a variable that a copy is given, as in `&sum` or `table`."""
        for nodes in (inner for d in self._declarations for inner in sequences(d.nodes)):
            for name, arguments in itertools.pairwise(nodes):
                if name.text in _COPIES and self._new[name.first] and arguments.text == "()":
                    for part in split_at_commas(arguments.children)[:2]:
                        if _VARIABLE.fullmatch(pointer := " ".join(texts(part))):
                            self._new[part[0].first] = f"(__lab::measured({pointer}, " + (
                                f"__builtin_object_size({pointer}, 0)), {part[0].text}"
                            )
                            self._new[part[-1].last] += ")"

    def _mend(self) -> None:
        for number, (token, after) in enumerate(itertools.pairwise(self._tokens)):
            is_bare = self._new[number] == "return" and after.text == ";"
            if is_bare and self._code.place(token) in self._mends.bare_returns:
                self._new[number] = "return {}"
        for span, text in lacking.edits(self._declarations, self._tokens, self._mends.lacks):
            if any(self._new[span.start : span.stop]):  # or else it was device code, and has gone
                self._replace(span, text)

    def text(self) -> str:
        self._remove_device_code()
        self._rewrite_launches()
        self._remove_marks()
        self._measure_copies()
        self._mend()
        for main in self._declarations:
            if main.names == ("main",) and main.body and not main.scope:
                self._new[main.nodes[-1].first] += " __lab::start();"
        changed = zip(self._tokens, self._new, strict=True)
        edits = [(token.start, token.end, new) for token, new in changed if new != token.text]
        unrolls = (p for p in self._code.pragmas if re.match(r"#\s*pragma\s+(no)?unroll", p.text))
        return edited(self._code.text, [*edits, *((p.start, p.end, "") for p in unrolls)])


def host_half(code: Preprocessed, unit: int, mends: Mends) -> str:
    """The C++ for the host's compiler. `unit` is the key of the file."""
    return _Rewriter(code, unit, mends).text()
