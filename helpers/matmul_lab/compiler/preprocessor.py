"""Ask the compiler which arms of each `#if` are live, and what each use of a macro becomes.

NVRTC will not print a preprocessed source. So it is given the directives alone, with a string
defined in every arm and for every use of a macro, and the answers are read from the PTX.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from .headers import NEXT_ARM, OPENS_ARM, Joined
from .lexer import Directive, Token, directive, lex, spell
from .toolchain import Output

# The compiler's own macros that must come back as they were written.
_UNEXPANDED = ("__global__", "__device__", "__host__", "__shared__", "__constant__", "__managed__")
_OPENING = (
    "".join(f"#undef {name}\n#define {name} {name}\n" for name in (*_UNEXPANDED, "assert"))
    + "#define __LAB_QUOTE(...) #__VA_ARGS__\n"
    + '#define __LAB_ASK(N, ...) __attribute__((device)) char __lab_answer##N[] = "=" '
    + "__LAB_QUOTE(__VA_ARGS__);\n"
)
_ANSWER = re.compile(r"__lab_answer(\d+)\[\d+\] = \{([^}]*)\}")
_PASSED_ON = (*OPENS_ARM, *NEXT_ARM, "endif", "define", "undef")
_PLAIN_TYPES = ("float", "double", "int")


@dataclass(frozen=True)
class Preprocessed:
    """What the compiler proper sees of a text."""

    tokens: list[Token]  # of the live arms, with the source's own macros expanded
    directives: list[Token]  # of the live arms
    macros: Mapping[str, frozenset[str]]  # the words in each macro that those define


class PreprocessorError(Exception):
    """The directives are faulty. The message is the compiler's log."""


def _is_plain(definition: Directive) -> bool:
    """Whether a macro is just a number or a type, which cannot change what a line declares."""
    body = [token.text for token in definition.arguments[1:]]
    return len(body) == 1 and (body[0][0].isdigit() or body[0] in _PLAIN_TYPES)


def _end_of_use(tokens: Sequence[Token], first: int) -> int | None:
    """The last token of a macro's use, or None if a directive or the end interrupts it."""
    if first + 1 == len(tokens) or tokens[first + 1].text != "(":
        return first
    depth = 0
    for number in range(first + 1, len(tokens)):
        depth += {"(": 1, ")": -1}.get(tokens[number].text, 0)
        if depth == 0 or tokens[number].is_directive:
            return None if depth else number
    return None


def _uses(tokens: Sequence[Token], lines: Mapping[int, Directive]) -> dict[int, int]:
    """The first and last tokens of each use of a macro that is worth asking about."""
    definitions = (line for line in lines.values() if line.name == "define" and line.arguments)
    names = {line.arguments[0].text for line in definitions if not _is_plain(line)}
    uses, last = {}, -1
    for number, token in enumerate(tokens):
        if number > last and token.text in names and (end := _end_of_use(tokens, number)):
            uses[number] = last = end
    return uses


def _questions(
    joined: Joined, tokens: Sequence[Token], lines: Mapping[int, Directive], uses: Mapping[int, int]
) -> Iterator[str]:
    for number in sorted([*lines, *uses]):
        if number in uses:
            yield f"__LAB_ASK({number}, {spell(tokens[number : uses[number] + 1])})"
        elif lines[number].name in _PASSED_ON:
            label, line = joined.place(tokens[number].start)
            yield f'#line {line} "{label}"\n{tokens[number].text}'
            if lines[number].name in (*OPENS_ARM, *NEXT_ARM):
                yield f"__LAB_ASK({number}, )"


def _answers(ptx: str) -> dict[int, str]:
    return {
        int(number): bytes(map(int, codes.split(","))).decode(errors="replace")[1:].rstrip("\0")
        for number, codes in _ANSWER.findall(ptx)
    }


def _expansion(use: Sequence[Token], answer: str) -> Sequence[Token]:
    made = lex(answer)
    if [token.text for token in made] == [token.text for token in use]:
        return use
    start, end = use[0].start, use[-1].end
    return [token._replace(start=start, end=end, is_expanded=True) for token in made]


def preprocess(joined: Joined, macros: str, run: Callable[[str], Output]) -> Preprocessed:
    """Preprocess a text that the directives `macros` come before. `run` compiles."""
    opening = lex(macros)
    tokens = [token._replace(start=0, end=0) for token in opening] + joined.tokens
    lines = {number: directive(token) for number, token in enumerate(tokens) if token.is_directive}
    uses, answers = _uses(tokens, lines), {}
    if uses or any(line.name in OPENS_ARM for line in lines.values()):
        output = run(_OPENING + "\n".join(_questions(joined, tokens, lines, uses)) + "\n")
        if not output.ok:  # a macro is misused, which the real compilation will put in context
            output = run(_OPENING + "\n".join(_questions(joined, tokens, lines, {})) + "\n")
        if not output.ok:
            raise PreprocessorError(output.log)
        answers = _answers(output.ptx)

    code: list[Token] = []
    live_lines: list[int] = []
    arms, used_to = [True], -1  # whether each arm that is open is live
    for number, token in enumerate(tokens):
        name = lines[number].name if number in lines else None
        if name in (*NEXT_ARM, "endif") and len(arms) > 1:
            arms.pop()
        if name in (*OPENS_ARM, *NEXT_ARM):
            arms.append(number in answers)
        if not arms[-1] or number <= used_to:
            continue
        if name is not None:
            live_lines.append(number)
        elif number in answers:
            used_to = uses[number]
            code += _expansion(tokens[number : used_to + 1], answers[number])
        else:
            code.append(token)
    directives = [tokens[number] for number in live_lines if number >= len(opening)]
    return Preprocessed(code, directives, _words_of([lines[number] for number in live_lines]))


def _words_of(lines: Sequence[Directive]) -> dict[str, frozenset[str]]:
    words: dict[str, frozenset[str]] = {}
    for line in lines:
        if line.name == "define" and line.arguments:
            name, *body = (token.text for token in line.arguments)
            words[name] = words.get(name, frozenset()).union(body)
    return words
