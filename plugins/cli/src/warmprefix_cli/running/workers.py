"""Hooking the workers that `multiprocessing` starts afresh. Forks inherit the hooks, and the environment is untouched.

A worker imports this module before its path is safe, so it imports little.
"""

import os
import pickle
import sys
from collections.abc import Callable
from multiprocessing import spawn
from pathlib import Path
from typing import Any

Install = Callable[[], None]


def cover_workers(install: Install, on_other_python: Callable[[], None]) -> None:
    """Each worker calls `install` before it imports the program. Call this before the program changes `sys.path`."""
    hook = _Hook(pickle.dumps(install), list(sys.path))
    prepare = spawn.get_preparation_data
    python = Path(sys.executable)

    def get_preparation_data(name: str) -> dict[str, Any]:
        if Path(os.fsdecode(spawn.get_executable())).parent != python.parent:
            on_other_python()  # It may not have warmprefix.
            return prepare(name)
        return prepare(name) | {"warmprefix": hook}

    spawn.get_preparation_data = get_preparation_data


class _Hook:
    """Unpickling it installs the hooks."""

    def __init__(self, install: bytes, path: list[str]) -> None:
        self._arguments = install, path

    def __reduce__(self) -> tuple[Any, ...]:
        return _install, self._arguments


def _install(install: bytes, path: list[str]) -> None:
    sys.path[:] = path  # The program's files must not shadow our imports. The worker gets its own path next.
    pickle.loads(install)()
