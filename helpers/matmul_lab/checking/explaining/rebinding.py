"""A function that gives its output's name to another array, and fills that."""

import ast
import inspect
import textwrap
from collections.abc import Callable
from typing import Any

from ..problems import OnCpu


def find(launcher: Callable[..., Any], position: int) -> list[str]:
    """`position` is the output's among the arguments."""
    function = launcher.function if isinstance(launcher, OnCpu) else launcher
    try:
        source = inspect.getsource(function)
        name = list(inspect.signature(function).parameters)[position]
        tree = ast.parse(textwrap.dedent(source))
    except (OSError, TypeError, SyntaxError, IndexError):  # not a plain function with its source
        return []
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign) and name in map(ast.unparse, node.targets):
            return [
                f"`{ast.unparse(node)}` makes {name} the name of something else, and the caller "
                f"may never see that. To fill the caller's array, write `{name}[:] = ...`."
            ]
    return []
