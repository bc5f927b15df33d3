"""Split preprocessed code into its declarations, and tell the device's from the host's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from .lexer import Token
from .syntax import (
    CLASS_KEYS,
    Node,
    declarators,
    is_class,
    nest,
    parameter_list,
    simplified,
    split_at_commas,
    texts,
)

_ON_DEVICE = {"__global__", "__device__", "__constant__", "__shared__", "__managed__"}
_ACCESS = ("public", "protected", "private")


class Kind(Enum):
    """Whose a declaration is."""

    KERNEL = auto()  # the definition of a `__global__` function
    DEVICE = auto()  # anything else that is marked for the device, or has a member that is
    SHARED = auto()  # a type or a constant, which host and device may both use
    CONTEXT = auto()  # `using namespace` and `static_assert`, which nothing refers to by name
    HOST_FUNCTION = auto()
    HOST_VARIABLE = auto()


@dataclass(frozen=True, eq=False)
class Declaration:
    """A declaration outside any function, or a member function that one defines."""

    kind: Kind
    scope: str  # such as "outer::inner::"
    nodes: Sequence[Node]
    head: list[Node]  # the same, simplified
    names: tuple[str, ...]  # that it introduces
    words: frozenset[str]  # every token in it
    key: tuple[int, tuple[str, ...]]  # the same for every architecture
    body: int | None  # the token at which a function's body or its member initializers start
    methods: tuple["Declaration", ...]

    @property
    def span(self) -> range:
        """The numbers of its tokens."""
        return range(self.nodes[0].first, self.nodes[-1].last + 1)


def _body(nodes: Sequence[Node]) -> int | None:
    """The token at which the body starts, if these nodes are the whole definition of a function."""
    if nodes[-1].text != "{}":
        return None
    head = simplified(nodes[:-1])
    parameters = parameter_list(head)
    if parameters is None:
        return None
    colon = next((node for node in head[parameters:] if node.text == ":"), None)
    if colon is None:
        return nodes[-1].first
    return colon.first if head[-1].text in ("()", "{}", "...") else None  # not `: member{0}`


def _scope_opened(head: Sequence[Node]) -> str | None:
    """What braces after this head add to the scope, if they are a namespace's or `extern "C"`'s."""
    words = [word for word in texts(simplified(head)) if word != "inline"]
    if words[:1] == ["namespace"]:
        return "".join(words[1:]) + "::" if words[1:] else ""
    return "" if len(words) == 2 and words[0] == "extern" and words[1][0] == '"' else None


def _split(nodes: Sequence[Node], scope: str) -> Iterator[tuple[list[Node], str]]:
    current: list[Node] = []
    for node in nodes:
        if node.text == "{}" and (inner := _scope_opened(current)) is not None:
            yield from _split(node.children, scope + inner)
            current = []
        elif node.text == ":" and current and current[-1].text in _ACCESS and len(current) == 1:
            current = []
        else:
            current.append(node)
            if node.text == ";" or _body(current) is not None:
                yield current, scope
                current = []
    if current:
        yield current, scope


def _members(head: list[Node]) -> int | None:
    """Where the braces of a class or an enum are, if this defines one."""
    braces = texts(head).index("{}") if "{}" in texts(head) else None
    return braces if braces is not None and is_class(head[:braces]) else None


def after_type(head: list[Node]) -> list[Node]:
    """What declares variables in a head: for one that defines a class, what follows its braces."""
    braces = _members(head)
    return head if braces is None else head[braces + 1 :]


def _names(head: list[Node], is_function: bool) -> list[str]:
    words = texts(head)
    if "operator" in words:
        return ["operator"]
    if is_function:
        before = [node.text for node in head[: parameter_list(head)] if node.is_word]
        return before[-1:]
    if (braces := _members(head)) is None:
        return [found.name.text for found in declarators(head)]
    title = head[: words.index(":")] if ":" in words[:braces] else head[:braces]
    names = [found.name.text for found in declarators(title) + declarators(after_type(head))]
    if "enum" in words:
        names += [part[0].text for part in split_at_commas(head[braces].children)]
    return [name for name in names if name not in CLASS_KEYS]


def _kind(head: list[Node], words: frozenset[str], is_function: bool) -> Kind:
    outer = texts(head)
    is_type = _members(head) is not None
    if is_function and "__global__" in outer:
        return Kind.KERNEL
    if _ON_DEVICE & (words if is_type else set(outer)):
        return Kind.DEVICE
    if "namespace" in outer[:2] or "static_assert" in outer[:1]:
        return Kind.CONTEXT
    if "constexpr" in outer:
        return Kind.SHARED
    if is_function:
        return Kind.HOST_FUNCTION
    is_forward = len(outer) > 2 and outer[-3] in CLASS_KEYS
    is_shared = is_type or is_forward or {"typedef", "using", "const"} & set(outer)
    return Kind.SHARED if is_shared else Kind.HOST_VARIABLE


def _declaration(nodes: list[Node], scope: str, tokens: Sequence[Token]) -> Declaration:
    head, body = simplified(nodes), _body(nodes)
    own = tokens[nodes[0].first : nodes[-1].last + 1]
    words = frozenset(token.text for token in own)
    kind = _kind(head, words, body is not None)
    names = () if kind is Kind.CONTEXT else tuple(_names(head, body is not None))
    methods: list[Declaration] = []
    if (braces := _members(head)) is not None:
        for member, _ in _split(head[braces].children, scope):
            found = _declaration(member, scope, tokens)
            methods += found.methods if parameter_list(found.head) is None else [found]
    key = (own[0].start, names)
    return Declaration(kind, scope, nodes, head, names, words, key, body, tuple(methods))


def declarations_of(tokens: Sequence[Token]) -> list[Declaration]:
    """The declarations outside any function, those in namespaces included."""
    found = [_declaration(nodes, scope, tokens) for nodes, scope in _split(nest(tokens), "")]
    # A function that was declared for the device need not be marked again where it is defined.
    promised = {
        name
        for outer in found
        for declaration in (outer, *outer.methods)
        if "__device__" in texts(declaration.head) and declaration.body is None
        for name in declaration.names
    }
    return [
        replace(d, kind=Kind.SHARED)
        if d.kind is Kind.HOST_FUNCTION and promised & {*d.names}
        else d
        for d in found
    ]
