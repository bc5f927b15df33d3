"""Name each kernel to the compiler, with arguments for those that are templates.

An argument comes from the defines, or else from a launch or an instantiation in the source, or
else from its default.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .declarations import Declaration, Kind
from .defines import as_macro
from .lexer import lex, spell
from .preprocessor import Preprocessed
from .syntax import (
    Node,
    declarators,
    parameter_list,
    sequences,
    simplified,
    split_at_commas,
    template_list,
    texts,
)

_DEEPEST = 6  # host templates and local constants, each defined by the next
_EXAMPLES = {"typename": '"float"', "class": '"float"', "bool": "True"}
_LOCAL_CONSTANT = {"const", "constexpr", "using"}


@dataclass(frozen=True)
class TemplateParameter:
    """A parameter of a template."""

    name: str
    default: str
    example: str  # of a value, as Python
    is_pack: bool


@dataclass(frozen=True)
class Instance:
    """A kernel, with the C++ that names it. If it lacks values, it has none."""

    declaration: Declaration
    expression: str
    spelling: str  # the same with its defaults written out, for the fingerprint
    lacking: tuple[TemplateParameter, ...] = ()
    alias: str = ""  # a declaration that the expression needs, to tell overloads apart
    is_guess: bool = False  # whether to try another expression if the compiler refuses this one

    @property
    def name(self) -> str:
        return self.declaration.names[0]


class Specialization(NamedTuple):
    """A kernel as a whole program's host code has it, with every template argument settled."""

    name: str  # with its namespaces
    arguments: str  # such as "<float, 16>"; "" if it is not a template
    signature: str  # its parameters' types

    def __str__(self) -> str:
        return f"{self.name}{self.arguments}({self.signature})"


def _substitute(text: str, values: Mapping[str, str]) -> str:
    """A piece of C++ with some of its names replaced."""
    words = lex(text)
    if not any(word.text in values for word in words):
        return text
    if len(words) == 1:
        return values[words[0].text]
    enclosed = {name: as_macro(value) for name, value in values.items()}
    return spell(word._replace(text=enclosed.get(word.text, word.text)) for word in words)


class Templates:
    """The templates of a text, and the arguments that it gives them."""

    def __init__(self, text: str, code: Preprocessed, found: Sequence[Declaration]) -> None:
        self._text, self._tokens, self._declarations = text, code.tokens, found
        self._macros = code.macros

    def _written(self, nodes: Sequence[Node]) -> str:
        """The text of some nodes, as it was before the preprocessor if it stood alone there."""
        first, last = nodes[0].first, nodes[-1].last
        own = self._tokens[first : last + 1]
        before, after = self._tokens[first - 1], self._tokens[min(last + 1, len(self._tokens) - 1)]
        if before.end > own[0].start or after.start < own[-1].end:
            return spell(own)
        return spell(lex(self._text[own[0].start : own[-1].end]))

    def parameters(self, declaration: Declaration) -> list[TemplateParameter] | None:
        """The template's parameters; None if it is not a template."""
        words = texts(declaration.head)
        if "template" not in words[:-1]:
            return None
        return [
            TemplateParameter(
                found.name.text,
                self._written(found.value) if found.value else "",
                example=_EXAMPLES.get([*texts(found.before), found.name.text][0], "16"),
                is_pack="..." in texts(found.before),
            )
            for found in declarators(
                simplified(declaration.head[words.index("template") + 1].children)
            )
        ]

    def _locals(self, function: Declaration, before: int) -> dict[str, str]:
        """What a function's constants and type names, by this token, are called outside it."""
        found: list[tuple[str, str]] = []
        for nodes in sequences(function.nodes):
            if nodes and nodes is not function.nodes and nodes[0].first < before <= nodes[-1].last:
                statement: list[Node] = []
                for node in (node for node in nodes if node.last < before):
                    statement.append(node)
                    if node.text == ";":
                        found += self._defined_by(simplified(statement))
                    if node.text == ";" or (node.text == "{}" and not self._defines(statement)):
                        statement = []
        shared = (d for d in self._declarations if d.kind is Kind.SHARED and d.scope)
        around = (d for d in shared if function.scope.startswith(d.scope))
        values = {name: d.scope + name for d in around for name in d.names}
        for name, value in found:
            if name not in self._macros:  # which a define of the same name has made
                values[name] = _substitute(value, values)
        return values

    @staticmethod
    def _defines(statement: Sequence[Node]) -> bool:
        return bool(_LOCAL_CONSTANT & set(texts(statement[:3])))

    def _defined_by(self, statement: list[Node]) -> Iterator[tuple[str, str]]:
        for found in declarators(statement):
            braces = found.after[0].children if texts(found.after) == ["{}"] else ()
            if self._defines(statement) and (value := found.value or braces):
                yield found.name.text, self._written(value)
            elif texts(found.before[:1]) == ["typedef"] and found.before[1:]:
                yield found.name.text, self._written(found.before[1:])

    def _mentions(self, name: str) -> list[tuple[Declaration, Node]]:
        """Each list of template arguments that follows a name, those of calls first."""
        found = []
        for declaration in (d for d in self._declarations if name in d.words):
            for nodes in sequences(declaration.nodes):
                for index, node in enumerate(nodes[:-1]):
                    if node.text == name and (arguments := template_list(nodes, index + 1)):
                        after = self._tokens[arguments.last + 1 : arguments.last + 2]
                        is_call = spell(after) in ("<<<", "(")
                        found.append((not is_call, arguments.first, declaration, arguments))
        return [entry[2:] for entry in sorted(found, key=lambda entry: entry[:2])]

    def _given(self, name: str, depth: int = 0) -> Iterator[list[str]]:
        """The lists of arguments that the source gives a template, with "" for any unknown one."""
        for user, arguments in self._mentions(name) if depth < _DEEPEST else ():
            values = self._locals(user, arguments.first)
            parts = split_at_commas(simplified(arguments.children))
            given = [_substitute(self._written(part), values) for part in parts]
            outer = self.parameters(user) or []
            if not outer or name in user.names:
                yield given
                continue
            for passed in [*self._given(user.names[0], depth + 1), []]:
                known = _settle(outer, {}, passed)
                unknown = {parameter.name for parameter in outer} - set(known)
                yield [
                    "" if unknown & {word.text for word in lex(text)} else _substitute(text, known)
                    for text in given
                ]

    def _template_instance(
        self,
        kernel: Declaration,
        defines: Mapping[str, str],
        refused: Collection[str],
        is_overloaded: bool,
    ) -> Instance:
        parameters, name = self.parameters(kernel) or [], kernel.scope + kernel.names[0]
        lacking = parameters
        for given in [*self._given(kernel.names[0]), []]:
            values = _settle(parameters, defines, given)
            missing = [parameter for parameter in parameters if parameter.name not in values]
            if missing:
                lacking = min(lacking, missing, key=len)
                continue
            arguments = [values[parameter.name] for parameter in parameters]
            chosen = [i for i, p in enumerate(parameters) if p.name in defines or any(given[i:])]
            # A default may name things that only the template itself can see.
            expression = f"{name}<{', '.join(arguments[: max(chosen, default=-1) + 1])}>"
            if expression not in refused:
                spelling = f"{name}<{', '.join(arguments)}>"
                is_guess = is_overloaded or values != _settle(parameters, defines, [])
                return Instance(kernel, expression, spelling, is_guess=is_guess)
        return Instance(kernel, "", name, tuple(lacking))

    def _overload(self, kernel: Declaration, number: int) -> Instance:
        listed = kernel.head[parameter_list(kernel.head) or 0]
        parts = split_at_commas(simplified(listed.children))
        bare = [part[: texts(part).index("=")] if "=" in texts(part) else part for part in parts]
        signature = ", ".join(spell(self._tokens[p[0].first : p[-1].last + 1]) for p in bare)
        return _chosen(
            kernel, Specialization(kernel.scope + kernel.names[0], "", signature), number
        )

    def _kernels(self) -> list[Declaration]:
        kernels = [d for d in self._declarations if d.kind is Kind.KERNEL and d.names]
        return [k for k in kernels if self.parameters(k) != []]  # `template <>` adds no kernel

    def exactly(self, wanted: Sequence[Specialization]) -> list[Instance]:
        """The kernels that a program's host code names."""
        found = []
        for number, one in enumerate(wanted):
            kernels = [k for k in self._kernels() if k.scope + k.names[0] == one.name]
            if kernels[1:]:
                found.append(_chosen(kernels[-1], one, number))
            elif kernels:
                found.append(Instance(kernels[0], one.name + one.arguments, str(one)))
        return found

    def instances(self, defines: Mapping[str, str], refused: Collection[str]) -> list[Instance]:
        """Every kernel, named by the first expression for it that the compiler has not refused."""
        kernels = self._kernels()
        names = [kernel.scope + kernel.names[0] for kernel in kernels]
        found = []
        for number, (kernel, name) in enumerate(zip(kernels, names, strict=True)):
            is_overloaded = names.count(name) > 1
            if self.parameters(kernel):
                found.append(self._template_instance(kernel, defines, refused, is_overloaded))
            elif is_overloaded:
                found.append(self._overload(kernel, number))
            else:
                found.append(Instance(kernel, name, name))
        return found


def _chosen(kernel: Declaration, wanted: Specialization, number: int) -> Instance:
    """One of several kernels of a name, told from the others by a cast."""
    alias = f"__lab_overload{number}"
    return Instance(
        kernel,
        f"({kernel.scope}{alias}*){wanted.name}{wanted.arguments}",
        str(wanted),
        alias=f" typedef void {alias}({wanted.signature});",
    )


def _settle(
    parameters: Sequence[TemplateParameter], defines: Mapping[str, str], given: Sequence[str]
) -> dict[str, str]:
    """The value of each parameter that has one."""
    values: dict[str, str] = {}
    for index, parameter in enumerate(parameters):
        passed = ", ".join(given[index:] if parameter.is_pack else given[index : index + 1])
        if value := defines.get(parameter.name) or passed or _substitute(parameter.default, values):
            values[parameter.name] = value
    return values
