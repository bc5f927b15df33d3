"""`__cluster_dims__`, which clang 21 lacks. Our prelude makes an annotation of it."""

import re

_KERNEL = re.compile(r'\{ ptr @"?([\w$.]+)"?, [^{}]*@(\.args[.\d]*)[^{}]*\}')


def declared(ptx: str, ir: str) -> str:
    """The PTX, with the directive that gives each annotated kernel's cluster its shape."""
    annotations = re.search(r"^@llvm\.global\.annotations = .*", ir, re.M)
    for kernel, arguments in _KERNEL.findall(annotations[0]) if annotations else ():
        (values,) = re.findall(rf"^@{re.escape(arguments)} = .*\}} \{{(.*)\}}", ir, re.M)
        sides = ", ".join(re.findall(r"i\d+ (\d+)", values))
        head = rf"\.entry {re.escape(kernel)}\([^)]*\)"
        ptx = re.sub(head, rf"\g<0>\n.reqnctapercluster {sides}", ptx)
    return ptx
