"""Imports point down the layers of docs/architecture.md, and the API page is complete."""

import ast
import graphlib
import importlib.util

import pytest

import matmul_lab as lab
from support import ROOT, python

PACKAGE = ROOT / "helpers" / "matmul_lab"
LAYERS = [  # from the bottom up; the names on one line may not import each other
    "bfloat16 confinement errors interrupts",
    "files",
    "results",
    "display",
    "compiler",
    "runtime",
    "devices",
    "launch",
    "host gemm",
    "checking",
    "timing",
    "programs",
    "course emulation nvcc",
    "doctor grading magic",
    "cli worker",
    "__init__ __main__",
]


def imports(package):
    """The files of the package that each of its files imports, wherever the statement stands."""
    files = {
        ".".join(path.relative_to(package).with_suffix("").parts): path
        for path in package.rglob("*.py")
    }

    def file_of(module):
        top, *parts = module.split(".")
        candidates = (".".join(parts), ".".join([*parts, "__init__"]))
        return next((name for name in candidates if name in files and top == package.name), None)

    def targets(node, home):
        if isinstance(node, ast.Import):
            return [file_of(alias.name) for alias in node.names]
        if isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), home)
            return [file_of(f"{module}.{alias.name}") or file_of(module) for alias in node.names]
        return []

    graph = {}
    for name, path in files.items():
        home = ".".join([package.name, *name.split(".")[:-1]])
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        graph[name] = {target for node in nodes for target in targets(node, home) if target}
    return graph


def upward(graph, layers):
    """The imports between parts of a package that do not point strictly down."""
    level = {part: height for height, parts in enumerate(layers) for part in parts.split()}
    edges = [(name, target) for name, targets in graph.items() for target in targets]
    parts = {edge: [name.split(".")[0] for name in edge] for edge in edges}
    return sorted(edge for edge, (a, b) in parts.items() if a != b and level[b] >= level[a])


def cycle(graph):
    """The files of one import cycle, or none."""
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return set(error.args[1])
    return set()


def test_imports_point_down():
    assert upward(imports(PACKAGE), LAYERS) == []


def test_the_simulator_is_reached_through_its_interface_and_its_analyses():
    inside = "devices.simulator."
    graph = imports(PACKAGE)
    used = {target for name in graph if not name.startswith(inside) for target in graph[name]}
    parts = {target.split(".")[2] for target in used if target.startswith(inside)}
    assert parts == {"__init__", "analyses"}


def test_no_files_import_each_other():
    assert cycle(imports(PACKAGE)) == set()


@pytest.mark.parametrize(
    "closing",
    [
        "from ..high import thing",
        "from .. import high",
        "import toy.high",
        "from toy.high import thing",
        "def later():\n    from ..high import thing",
        "if TYPE_CHECKING:\n    from ..high import thing",
    ],
)
def test_a_cycle_and_an_upward_import_are_seen(tmp_path, closing):
    package = tmp_path / "toy"
    (package / "low").mkdir(parents=True)
    (package / "high.py").write_text("import os\nfrom .low import thing")
    (package / "low" / "__init__.py").write_text("from .inner import thing")
    (package / "low" / "inner.py").write_text("thing = 1")
    assert not cycle(imports(package)) and not upward(imports(package), ["low", "high"])
    assert upward(imports(package), ["low high"]) == [("high", "low.__init__")]

    (package / "low" / "inner.py").write_text(closing)
    assert cycle(imports(package)) == {"high", "low.__init__", "low.inner"}
    assert upward(imports(package), ["low", "high"]) == [("low.inner", "high")]


def test_slow_libraries_wait_until_they_are_needed():
    code = "import sys, matmul_lab; print({'matplotlib', 'numba', 'IPython'} & set(sys.modules))"
    assert python(code).stdout == "set()\n"


def test_every_public_name_is_documented():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in lab.__all__ if f"`{name}" not in page] == []
