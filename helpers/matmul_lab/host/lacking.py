"""Refuse what the runtime lacks only where a program reaches it.

The compiler says which of a library's names it does not know. Each statement that uses one becomes
a call that refuses, and a declaration that uses one goes, along with whatever uses that in turn.
"""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from ..compiler.declarations import Declaration
from ..compiler.lexer import Token
from ..compiler.syntax import Node, texts

# By the names that a program would use for it.
_LACKING = {
    "a part of cuBLAS": r"cublas\w+|CUBLAS\w+",
    "Thrust": r"thrust|(device|host)_(vector|ptr)",
    "cuRAND": r"curand\w*|CURAND_\w+",
    "cuFFT": r"cufft\w+|CUFFT_\w+",
    "cuSPARSE": r"cusparse\w+|CUSPARSE_\w+",
    "cuSOLVER": r"cusolver\w+|CUSOLVER_\w+",
    "cuDNN": r"cudnn\w+|CUDNN_\w+",
    "NCCL": r"nccl[A-Z]\w+",
    "CUB's device-wide algorithms": r"Device(Reduce|Scan|RadixSort|Histogram|Select)",
    "CUDA graphs": r"cudaGraph(?!ics)\w*|cudaStream(Begin|End)Capture",
    "textures and surfaces": r"texture|cuda\w*(Texture|Surface|Array|ChannelDesc|Resource)\w*",
    "3-D copies": r"cuda(Malloc|Memcpy|Memset)3D\w*|(make_)?cuda(Extent|PitchedPtr)",
    "graphics": r"cudaGraphics\w+|cudaGL\w+",
    "several GPUs": r"cuda\w*Peer\w*|cudaIpc\w+",
    "a part of the driver API": r"(PFN_)?cu(Ctx|Module|Device|Mem|Launch|Func|Stream|Event)\w+"
    r"|(PFN_)?cuTensorMapEncodeIm2col\w*|CU(deviceptr|module|function|stream|event)"
    r"|CU_DEVICE_ATTRIBUTE_\w+",
}
_UNKNOWN = re.compile(
    r"not (been )?declared|does not name|not a member|undeclared|unknown type|no (member|template)"
    r"|not a namespace"
)
_IN_LIBCU = re.compile(r"'(\w+)' (?:is not a member of|in namespace) 'cuda(?:::\w+)*'")
_CONTROLS = ("if", "for", "while")
Lacks = Mapping[str, str]  # for each name, the words for what it needs
Edit = tuple[range, str]  # some tokens, and the text that takes their place


def refusal(what: str) -> str:
    return (
        f"this program uses {what}, which Matmul Lab's runtime does not have. Build it with "
        "NVIDIA's nvcc, on a machine with a GPU."
    )


def named_in(error: str, words: Collection[str]) -> dict[str, str]:
    """What the runtime lacks among a program's words, if that is what an error is about."""
    if found := _IN_LIBCU.search(error):
        return {found[1]: f"a part of libcu++ in host code (`cuda::{found[1]}`)"}
    return {
        word: f"{what} (`{word}`)"
        for word in re.findall(r"\w+", error.partition("did you mean")[0])
        for what, names in _LACKING.items()
        if word in words and re.fullmatch(names, word) and _UNKNOWN.search(error)
    }


def _is_block(node: Node) -> bool:
    return node.text == "{}" and any(n.text == ";" or _is_block(n) for n in node.children)


def _statements(nodes: Sequence[Node]) -> Iterator[Sequence[Node]]:
    """A label is a statement of its own here, and so is each arm of an `if`."""
    start = 0
    for end, node in enumerate(nodes, 1):
        is_label = node.text == ":" and nodes[start].text in ("case", "default")
        is_followed = texts(nodes[end : end + 1]) in ([";"], ["()"], [","])
        if node.text == ";" or is_label or (_is_block(node) and not is_followed):
            yield nodes[start:end]
            start = end


def _controlled(statement: Sequence[Node]) -> Sequence[Node]:
    """What follows any `if (...)`, `else` and the like."""
    words, at = texts(statement), 0
    while words[at] in (*_CONTROLS, "else", "do") and at + 2 < len(words):
        at += 1 + (words[at] in _CONTROLS) + (words[at + 1] == "constexpr")
    return statement[at:]


def _refusals(block: Node, tokens: Sequence[Token], outer: Lacks) -> Iterator[Edit]:
    lacks, statements = dict(outer), list(_statements(block.children))

    def need(nodes: Sequence[Node]) -> str:
        words = (t.text for n in nodes if not _is_block(n) for t in tokens[n.first : n.last + 1])
        return next((lacks[word] for word in words if word in lacks), "")

    is_reached = True
    for statement in statements:
        words, span = texts(statement), range(statement[0].first, statement[-1].last + 1)
        if words[0] in ("case", "default"):
            is_reached = True
        elif not is_reached:
            yield span, ""
        elif not (what := need(statement)):
            for inner in filter(_is_block, statement):
                yield from _refusals(inner, tokens, lacks)
        elif words[0] in ("using", "typedef") or not {"()", "=", "{}", "return"} & set(words):
            pairs = zip(words, words[1:], strict=False)
            lacks |= {word: what for word, after in pairs if after in (",", ";", "=", "[]")}
            yield span, ""
        else:
            stop = f"{{ __lab::lacks({json.dumps(what)}); }}"
            controlled = _controlled(statement)
            if len(controlled) < len(statement) and not need(statement[: -len(controlled)]):
                yield range(controlled[0].first, span.stop), stop
            elif words[0] == "else":  # another `else` may follow
                yield span, f"else if (true) {stop}"
            else:
                is_reached = False
                yield span, stop


def edits(
    declarations: Sequence[Declaration], tokens: Sequence[Token], known: Lacks
) -> Iterator[Edit]:
    lacks = dict(known)
    for declaration in declarations if lacks else ():
        functions = [d for d in (declaration, *declaration.methods) if d.body is not None]
        bodies = [function.nodes[-1] for function in functions]
        inside = {number for body in bodies for number in range(body.first, body.last)}
        outside = (tokens[number].text for number in declaration.span if number not in inside)
        if what := next((lacks[word] for word in outside if word in lacks), ""):
            lacks |= {name: what for name in declaration.names if name != "operator"}
            yield declaration.span, ""
        else:
            for body in bodies:
                yield from _refusals(body, tokens, lacks)
