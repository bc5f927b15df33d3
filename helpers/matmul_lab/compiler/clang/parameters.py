"""Pass a struct to a device function by its address, and let the function copy it.

In clang's PTX the caller and the function cut a struct into different pieces, and the function may
take the address of the whole. The simulator keeps such parameters in registers, and allows neither.
"""

import re

from .ir import each_function

_BY_VALUE = re.compile(r' byval\((%"[^"]*"|%[\w.]+)\) align (\d+)')
_NAMED = re.compile(rf"{_BY_VALUE.pattern} (%[a-zA-Z_][\w.]*)")


def _function(text: str) -> str:
    heading, first_label, body = text.split("\n", 2)
    copies = []
    if " ptx_kernel " not in heading:
        for type_, align, name in _NAMED.findall(heading):
            copies += [
                f"  {name} = alloca {type_}, align {align}",
                f"  {name}.value = load {type_}, ptr {name}.given, align {align}",
                f"  store {type_} {name}.value, ptr {name}, align {align}",
            ]
        heading = _BY_VALUE.sub("", _NAMED.sub(r" \3.given", heading))
    return "\n".join([heading, first_label, *copies, _BY_VALUE.sub("", body)])


def by_address(ir: str) -> str:
    return each_function(ir, _function) if " byval(" in ir else ir
