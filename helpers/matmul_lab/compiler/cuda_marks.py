"""What a checking build adds to the source, after some declarations.

Even with `-G`, the compiler describes no shared variable of a function, and works out an
expression with an unset variable to be whatever suits it. Nothing added here moves a line.
"""

from collections.abc import Iterator, Sequence

from .dwarf import SHARED_POINTER
from .syntax import (
    CLASS_KEYS,
    Declarator,
    Node,
    declarators,
    is_class,
    sequences,
    simplified,
    texts,
)

Mark = tuple[int, str]  # the number of a token, and the text to put after it

# The result of `__lab_unset` is undefined, but the compiler cannot see that from the caller.
# Structs, arrays and volatiles need no mark: they live in memory, whose writes are all seen.
PRELUDE = """
template <class T, bool = __is_class(T) || __is_union(T)> struct __lab_kind {
  enum { __lab_is_scalar = true }; typedef T __lab_scalar, if_scalar; };
template <class T> struct __lab_kind<T, true> {
  enum { __lab_is_scalar = false }; typedef char __lab_scalar; typedef T if_struct; };
template <class T, size_t N> struct __lab_kind<T[N], false> : __lab_kind<T, true> {};
template <class T> struct __lab_kind<volatile T, false> : __lab_kind<T, true> {};
template <class T, size_t N> struct __lab_kind<volatile T[N], false> : __lab_kind<T, true> {};
template <class T> __device__ __noinline__ typename __lab_kind<T>::if_scalar __lab_unset() {
  T value; return value; }
template <class T> __device__ typename __lab_kind<T>::if_struct __lab_unset() { return T(); }
#define __LAB_SCALAR(x) typename __lab_kind<decltype(x)>::__lab_scalar
#define __LAB_UNSET(x) \\
  if constexpr (bool(__lab_kind<decltype(x)>::__lab_is_scalar)) \\
    (__LAB_SCALAR(x)&)x = __lab_unset<__LAB_SCALAR(x)>();
"""
_CONTROL = {"if", "else", "for", "while", "do", "switch"}
_NO_LOCAL_VARIABLE = {*_CONTROL, "return", "goto", "delete", "new", "throw", "sizeof", "asm"}
_NO_LOCAL_VARIABLE |= {"typedef", "using", "namespace", "static", "extern", "__shared__"}


def _statements(nodes: Sequence[Node]) -> Iterator[list[Node]]:
    """The statements of a block, each without its labels and with its `;` or its own block."""
    statement: list[Node] = []
    for node in nodes:
        statement.append(node)
        first = statement[0].text
        is_label = node.text == ":" and (first == "case" or len(statement) == 2)
        is_pragma = first == "_Pragma" and len(statement) == 2
        is_block = node.text == "{}" and (first in _CONTROL or len(statement) == 1)
        if node.text == ";" or is_label or is_pragma or is_block:
            yield statement
            statement = []
    yield statement


def _variables(statement: list[Node], assigned: set[str]) -> list[Declarator]:
    """The local variables that a simplified statement declares, if it is a declaration."""
    found = declarators(statement)
    if not found or not found[0].before or _NO_LOCAL_VARIABLE & set(texts(statement[:3])):
        return []
    type_ = found[0].before
    words = texts(type_)
    is_type = (type_[0].is_word or words[0] == "::") and all(
        node.is_word or node.text in ("::", "<>", "*", "&") or words[index - 1] == "decltype"
        for index, node in enumerate(type_)
    )
    is_product = words[1:] == ["*"] and words[0] in assigned  # `sum * x;`, meant for `sum *= x;`
    return found if is_type and not is_product and words[-1] not in ("::", *CLASS_KEYS) else []


def _unset(statement: list[Node], assigned: set[str], is_header: bool) -> Iterator[Mark]:
    variables = _variables(statement, assigned)
    values = (part for variable in variables for part in sequences(variable.value + variable.after))
    used = {node.text for part in values for node in part}
    for variable in variables:
        name = variable.name.text
        if variable.value or variable.after:
            continue
        if is_header or name in used:  # a statement after this one would come too late
            after_name = (node for node in statement if node.first > variable.name.last)
            yield next(after_name).first - 1, f" = (__lab_unset<decltype({name})>())"
        else:
            yield statement[-1].last, f" __LAB_UNSET({name})"


def _in_statement(statement: list[Node], assigned: set[str]) -> Iterator[Mark]:
    if statement[-1].text != ";" or statement[0].text in _CONTROL:
        return
    if "__shared__" in texts(statement):
        for variable in declarators(statement):
            name = variable.name.text
            yield statement[-1].last, f" auto* {SHARED_POINTER}{name} = &{name};"
    else:
        yield from _unset(statement, assigned, is_header=False)


def _inside(nodes: Sequence[Node], assigned: set[str]) -> Iterator[Mark]:
    """The marks for whatever is between the brackets among these nodes."""
    start = 0
    for index, node in enumerate(nodes):
        if node.text == "{}" and not is_class(simplified(nodes[start:index])):
            for statement in _statements(node.children):
                if simple := simplified(statement):
                    yield from _in_statement(simple, assigned)
                yield from _inside(statement, assigned)
        elif node.children:
            if node.text == "()" and ";" in texts(node.children):  # of a `for`, `if` or `switch`
                opening = node.children[: texts(node.children).index(";") + 1]
                yield from _unset(simplified(opening), assigned, is_header=True)
            yield from _inside(node.children, assigned)
        if node.text in (";", "{}"):
            start = index + 1


def marks(declaration: Sequence[Node]) -> Iterator[Mark]:
    """Text that takes the address of each shared variable, and marks each one left unset."""
    assigned = {
        name.text
        for nodes in sequences(declaration)
        for before, name, after in zip(nodes, nodes[1:], nodes[2:], strict=False)
        if after.text in ("=", "+=", "*=") and before.text not in ("using", "typename", "class")
    }
    return _inside(declaration, assigned)
