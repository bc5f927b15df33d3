"""Wrap functions inside numba-cuda for the length of one compilation, and then put them back.

Numba has no public way to do what the hooks do. They were tested with versions 0.22 and 0.30.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Hook:
    """`owner.name(...)` becomes `wrapper(original, ...)`."""

    owner: object  # a module or a class
    name: str
    wrapper: Callable[..., Any]

    def around(self, original: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **options: self.wrapper(original, *args, **options)


@contextlib.contextmanager
def installed(hooks: Iterable[Hook]) -> Iterator[None]:
    """Put the hooks in place. Numba's own lock keeps other threads' compilations from them."""
    from numba.cuda.compiler import global_compiler_lock

    with global_compiler_lock, contextlib.ExitStack() as undo:
        for hook in hooks:
            original = getattr(hook.owner, hook.name)
            undo.callback(setattr, hook.owner, hook.name, original)
            setattr(hook.owner, hook.name, hook.around(original))
        yield
