"""Put clang's messages in NVRTC's form, and in its words where the front end acts on them."""

import re
from collections.abc import Sequence

from ..messages import NAMES

_MESSAGE = re.compile(
    r"^(.+?):(\d+):\d+: (?:fatal )?(error|warning|note): (.*?)(?: \[(-W.*|[A-Z][\w -]* Issue)\])?$",
    re.M,
)
_OF_ERROR_DIRECTIVE = "User-Defined Issue"
_WORDS = {
    r"use of undeclared identifier '(\w+)'.*": r'identifier "\1" is undefined',
    r"(?:unknown type name|no template named) '(\w+)'": r'identifier "\1" is undefined',
    r"no \w+ named '(\w+)' in namespace '(.*)'": r'namespace "\2" has no member "\1"',
    r"no (?:member|type) named '(\w+)' in '(.*?)'.*": r'"\2" has no member "\1"',
    r"expected namespace name": "name must be a namespace name",
    r"expected class name": "not a class or struct name",
    r"implicit instantiation of undefined template '(.*)'": r'incomplete type "\1" is not allowed',
    r"call to '(\w+)' is ambiguous": r'more than one instance of overloaded function "\1" matches',
    r"expected ';'.*": 'expected ";" at the end of this line',
    r"variable '(\w+)' is uninitialized when used here": (
        r'variable "\1" is used before its value is set'
    ),
    r"variable length arrays.*": "expression must have a constant value",
    r"(?:reference|call) to (?:__)?global(?:__)? function.*|.*(ConfigureCall|PushCallConf).*": (
        "device-side kernel launch is not supported"
    ),
    r"'\w+' needs target feature \(?(sm_\d+a?).*": r"this call requires .target \1 or higher",
    r"'(.*)' file not found": r"the compiler here is clang, and only NVIDIA's has <\1>",
}


def _in_nvrtcs_words(text: str) -> str:
    for ours, theirs in _WORDS.items():
        if found := re.fullmatch(ours, text):
            return found.expand(theirs)
    return text


def reworded(log: str, expressions: Sequence[str]) -> str:
    """Each error and warning, followed by the places that its notes lead back to."""
    lines = []
    for file, line, level, text, category in _MESSAGE.findall(log):
        if level == "note":
            if not text.startswith(("candidate", "previous", "declared")):
                lines.append(f"  at line {line} of {file}")
            continue
        text = f"#error directive: {text}" if category == _OF_ERROR_DIRECTIVE else text
        lines.append(f"{file}({line}): {level}: {_in_nvrtcs_words(text)}")
        if file == NAMES and int(line) <= len(expressions):
            lines.append(f"  #pragma nv_mangled_name {expressions[int(line) - 1]}")
    return "".join(f"{line}\n" for line in lines) or log


def first_error(log: str) -> str:
    """What the second run could not turn into PTX, without the report of where in itself it was."""
    return next(line for line in log.splitlines() if "error" in line)
