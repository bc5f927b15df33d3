"""The little of C++'s grammar that can be known without types: brackets, lists and declarators."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .lexer import Token

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_DEEPEST = 200  # brackets inside one another
_ATTRIBUTES = {"__attribute__", "__declspec", "alignas", "_Pragma", "noexcept", "__align__"}
_ATTRIBUTES |= {"__launch_bounds__", "__maxnreg__", "__cluster_dims__", "__block_size__"}
_QUALIFIERS = {"const", "volatile", "__restrict__", "__restrict", "final", "override"}
CLASS_KEYS = {"struct", "class", "union", "enum"}


class Node(NamedTuple):
    """A token, or a pair of brackets such as "()" with what is between them."""

    text: str
    first: int  # the numbers of its first and last tokens
    last: int
    children: Sequence["Node"] = ()

    @property
    def is_word(self) -> bool:
        return self.text.replace("$", "_").isidentifier()


class BracketError(Exception):
    """Braces that do not pair up, as seen at `token`."""

    def __init__(self, message: str, token: Token) -> None:
        super().__init__(message)
        self.token = token


def nest(tokens: Sequence[Token]) -> list[Node]:
    """Pair the brackets up. Only braces must match: the compiler explains the others better."""
    top: list[Node] = []
    levels: list[tuple[str, int, list[Node]]] = [("", 0, top)]

    def close(last: int) -> None:
        opener, first, children = levels.pop()
        levels[-1][2].append(Node(opener + _CLOSERS[opener], first, last, children))

    for number, token in enumerate(tokens):
        while token.text == "}" and levels[-1][0] in ("(", "["):
            close(number - 1)
        if token.text in _CLOSERS:
            levels.append((token.text, number, []))
            if len(levels) > _DEEPEST:
                raise BracketError(f"more than {_DEEPEST} brackets are open here.", token)
        elif token.text == _CLOSERS.get(levels[-1][0]):
            close(number)
        elif token.text == "}":
            raise BracketError("this `}` closes nothing. Look for a missing `{`.", token)
        else:
            levels[-1][2].append(Node(token.text, number, number))
    if len(levels) > 1:
        opener, first, _ = levels[1]
        message = f"this `{opener}` is never closed. Look for a missing `{_CLOSERS[opener]}`."
        raise BracketError(message, tokens[first])
    return top


def texts(nodes: Sequence[Node]) -> list[str]:
    return [node.text for node in nodes]


def sequences(nodes: Sequence[Node]) -> Iterator[Sequence[Node]]:
    """These nodes, and then the contents of every pair of brackets among them, at any depth."""
    yield nodes
    for node in nodes:
        if node.children:
            yield from sequences(node.children)


def template_list(nodes: Sequence[Node], opening: int) -> Node | None:
    """The node "<>" that starts at `opening`, unless what is there is a less-than sign."""
    if opening == 0 or not nodes[opening - 1].is_word or nodes[opening - 1].text == "operator":
        return None
    stops = (";",) if nodes[opening - 1].text == "template" else (";", "=", "{}")
    depth = 0
    for index in range(opening, len(nodes)):
        text = nodes[index].text
        depth += {"<": 1, ">": -1}.get(text, 0)
        if text in stops or (depth == 0 and text != ">"):
            break
        if depth == 0:
            return Node("<>", nodes[opening].first, nodes[index].last, nodes[opening + 1 : index])
    return None


def simplified(nodes: Sequence[Node]) -> list[Node]:
    """The nodes without attributes, and with each list of template arguments as one node."""
    result: list[Node] = []
    skip_to = -1
    for index, node in enumerate(nodes):
        follows_attribute = index > 0 and nodes[index - 1].text in _ATTRIBUTES
        if node.last <= skip_to or node.text in _ATTRIBUTES:
            continue
        if node.text == "()" and follows_attribute:
            continue
        if node.text == "[]" and texts(node.children) == ["[]"]:
            continue
        if node.text == "<" and (arguments := template_list(nodes, index)):
            node, skip_to = arguments, arguments.last
        result.append(node)
    return result


def split_at_commas(nodes: Sequence[Node]) -> list[list[Node]]:
    """The items of a list whose nodes have been simplified."""
    parts: list[list[Node]] = [[]]
    for node in nodes:
        if node.text == ",":
            parts.append([])
        else:
            parts[-1].append(node)
    return [part for part in parts if part]


@dataclass(frozen=True)
class Declarator:
    """One of the names that a declaration introduces: `int a, b[2] = {1, 2}` has two."""

    name: Node
    before: list[Node]  # the first declarator has the type here
    after: list[Node]  # array bounds, parameters, or an initializer with no `=`
    value: list[Node]  # what follows the `=`

    @property
    def has_initializer(self) -> bool:
        return bool(self.value) or texts(self.after[-1:]) in (["{}"], ["()"])


def _declarator(nodes: list[Node]) -> Declarator | None:
    equals = texts(nodes).index("=") if "=" in texts(nodes) else len(nodes)
    head, value = nodes[:equals], nodes[equals + 1 :]
    for index, node in enumerate(head[:-1]):
        is_pointer = node.text == "()" and texts(node.children[:1]) in (["*"], ["&"])
        if is_pointer and (inner := _declarator(list(node.children))):  # as in `float (*rows)[4]`
            return Declarator(inner.name, head[:index] + inner.before, [], value)
    for index, node in reversed(list(enumerate(head))):
        if node.is_word and node.text not in _QUALIFIERS:
            return Declarator(node, head[:index], head[index + 1 :], value)
    return None


def declarators(nodes: Sequence[Node]) -> list[Declarator]:
    """The declarators of a simplified declaration or list of parameters."""
    parts = split_at_commas([node for node in nodes if node.text != ";"])
    return [found for part in parts if (found := _declarator(part))]


def parameter_list(head: Sequence[Node]) -> int | None:
    """Where the parameters are in the simplified head of a function; None for any other head."""
    words = texts(head)
    for index, text in enumerate(words):
        if text == "=" and "operator" not in words[:index]:
            return None
        if text == "()" and index > 0 and words[index - 1] != "decltype":
            inside = texts(head[index].children)
            is_variable = inside[:1] in (["*"], ["&"]) and "()" not in inside  # `int (*f)(int)`
            return None if is_variable else index
    return None


def is_class(head: Sequence[Node]) -> bool:
    """Whether braces after this simplified head would hold members or enumerators."""
    words = set(texts(head))
    return bool(CLASS_KEYS & words) and not {"=", "{}"} & words and parameter_list(head) is None
