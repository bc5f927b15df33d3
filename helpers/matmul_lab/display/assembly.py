"""A kernel's source, with the PTX and the machine code that each line became."""

import collections
import html
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from ..results.assembly import NO_LINE, Assembly, Statement
from .glossary import BOOKKEEPING, WORK
from .notebook import Shown, remark

_OPEN_UP_TO = 6  # instructions: a line with more starts folded
_MOST_LISTED = 200  # instructions of one line
_LONGEST_GAP = 8  # lines with no code between two that have some: more are left out
_MOST_TALLIED, _MOST_BOOKKEEPING = 4, 6  # opcodes: beside a line, and in the glossary
_WIDEST = 72  # characters of an instruction; Numba's names run to hundreds
_ROUTINES = "(routines that the compiler adds, such as the rare cases of a division)"
_CAVEAT = (
    "The counts are of instructions written, not run: a loop runs its own many times, and may have "
    "been unrolled. The compiler mixes the work of lines; the addresses give the true order."
)
_NO_DISASSEMBLER = (
    "The machine code needs NVIDIA's disassembler: python -m pip install nvidia-cuda-nvdisasm"
)
_MONOSPACE = "font-family:monospace;white-space:pre-wrap;overflow-wrap:anywhere"


@dataclass(frozen=True)
class _Row:
    """A line of the source, and what it became."""

    number: str
    source: str
    columns: tuple[Sequence[Statement], ...]  # the PTX, and then any machine code

    @property
    def count(self) -> str:
        return str(len(self.columns[-1])) if any(self.columns) else ""

    @property
    def tally(self) -> str:
        common = _opcodes(self.columns[-1])
        chosen = [(opcode, count) for opcode, count in common if opcode in WORK] or common[:1]
        return ", ".join(f"{count} {opcode}" for opcode, count in chosen[:_MOST_TALLIED])


def _opcodes(statements: Sequence[Statement]) -> list[tuple[str, int]]:
    return collections.Counter(statement.opcode for statement in statements).most_common()


def _listed(statements: Sequence[Statement]) -> list[str]:
    texts = [statement.text for statement in statements[:_MOST_LISTED]]
    texts = [text if len(text) <= _WIDEST else _shortened(text) for text in texts]
    rest = len(statements) - len(texts)
    return [*texts, f"... and {rest:,} more"] if rest else texts


def _shortened(text: str) -> str:
    return f"{text[: _WIDEST - 15]}...{text[-12:]}"


def _rows(source: str, columns: Sequence[Sequence[Statement]]) -> list[_Row]:
    by_line: dict[int, tuple[list[Statement], ...]]
    by_line = collections.defaultdict(lambda: tuple([] for _ in columns))
    for position, column in enumerate(columns):
        for statement in column:
            by_line[statement.line][position].append(statement)
    numbers = sorted(by_line.keys() - {NO_LINE})
    gaps = [range(a + 1, b) for a, b in itertools.pairwise(numbers) if b - a - 1 <= _LONGEST_GAP]
    lines = dict(enumerate(source.expandtabs(4).split("\n"), start=1))
    rows = [
        _Row(str(number), lines.get(number, "").rstrip(), by_line[number])
        for number in sorted(itertools.chain(numbers, *gaps))
    ]
    return [*rows, _Row("", _ROUTINES, by_line[NO_LINE])] if NO_LINE in by_line else rows


def _glossary(statements: Sequence[Statement]) -> list[tuple[int, str, str]]:
    work, bookkeeping = (
        [(n, opcode, table[opcode]) for opcode, n in _opcodes(statements) if opcode in table]
        for table in (WORK, BOOKKEEPING)
    )
    return work + bookkeeping[:_MOST_BOOKKEEPING]


def _row_as_text(row: _Row) -> list[str]:
    listed = itertools.zip_longest(*map(_listed, row.columns), fillvalue="")
    code = ("  ".join(text.ljust(_WIDEST * 3 // 4) for text in texts) for texts in listed)
    return [f"{row.count:>5} {row.number:>4} | {row.source}", *(f"{'':10} |     {c}" for c in code)]


def _cell(text: str, style: str) -> str:
    return f'<span style="{style}">{html.escape(text)}</span>'


def _side_by_side(texts: Sequence[str], style: str) -> str:
    cells = "".join(_cell(text, "flex:1 1 0;min-width:0;padding:2px 8px") for text in texts)
    return f'<div style="display:flex;margin:1px 0 4px 8em;{style}">{cells}</div>'


def _row_as_html(row: _Row) -> str:
    heading = (
        '<span style="display:inline-flex;width:calc(100% - 2em);vertical-align:top">'
        + _cell(row.count, "flex:0 0 3em;text-align:right;font-weight:bold")
        + _cell(row.number, "flex:0 0 3em;text-align:right;opacity:0.6;margin-right:1em")
        + _cell(row.source, "flex:1 1 0;min-width:0")
        + _cell(row.tally, "opacity:0.75;font-size:90%;margin-left:1em")
        + "</span>"
    )
    if not any(row.columns):
        return f'<div style="padding-left:1.06em">{heading}</div>'  # as wide as the fold's arrow
    texts = ["\n".join(_listed(column)) for column in row.columns]
    code = _side_by_side(texts, "font-size:88%;background:rgba(128,128,128,0.13)")
    state = " open" if max(map(len, row.columns)) <= _OPEN_UP_TO else ""
    summary = f'<summary style="display:list-item;cursor:pointer">{heading}</summary>'
    return f"<details{state}>{summary}{code}</details>"


def show(assembly: Assembly) -> Shown:
    """As text and as HTML. Both vary with the compiler's version, so nbval compares neither."""
    machine_code, summary = assembly.machine_code, f"{assembly.kernel}, for the {assembly.gpu}"
    columns = [assembly.ptx] if machine_code is None else [assembly.ptx, machine_code]
    kind = "PTX" if machine_code is None else "machine"
    title = f"{summary}: {len(columns[-1]):,} {kind} instructions"
    key = f"Each line of the source starts with its count of {kind} instructions, then its number."
    note = _NO_DISASSEMBLER if machine_code is None else _CAVEAT
    if assembly.origin:
        note = assembly.origin if machine_code is None else note
        key = key if machine_code is None else f"{assembly.origin} {key}"
    headings = ["PTX", "Machine code (SASS)"][: len(columns)]
    rows, glossary = _rows(assembly.source, columns), _glossary(machine_code or ())
    explained = [f"{count:>5}  {opcode:<7}{meaning}" for count, opcode, meaning in glossary]

    text = [title, key, "", *(line for row in rows for line in _row_as_text(row))]
    text += ["", *explained, "", note] if explained else ["", note]
    markup = (
        f"<b>{html.escape(title)}</b>{remark(f'{key} Click one to fold or unfold its code.')}"
        f'<div style="{_MONOSPACE};font-size:13px;line-height:1.35">'
        + _side_by_side(headings, "font-size:88%;font-weight:bold")
        + "".join(map(_row_as_html, rows))
        + _cell("\n".join(explained), "display:block;margin:8px 0")
        + f"</div>{remark(note)}"
    )
    return Shown("\n".join(line.rstrip() for line in text), markup, summary)
