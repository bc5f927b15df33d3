"""Imports point down the layers of docs/architecture.md, and the API page is complete."""

import ast

import matmul_lab as lab
from support import ROOT

PACKAGE = ROOT / "helpers" / "matmul_lab"
LAYERS = [
    "errors files",
    "display results",
    "compiler",
    "runtime",
    "devices",
    "launch",
    "ladder",
    "checking",
    "timing",
    "course",
    "doctor grading magic",
    "cli",
    "__init__ __main__",
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names.split()}


def test_imports_point_down():
    upward = []
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                targets = (
                    [node.module.split(".")[0]] if node.module else [n.name for n in node.names]
                )
                upward += [(parts, t) for t in targets if LEVEL[t] > LEVEL[parts[0]]]
    assert upward == []


def test_every_public_name_is_documented():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in lab.__all__ if f"`{name}" not in page] == []
