"""Telling, from a command line, which of its programs may call a model."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

OTHER_PYTHON = "another Python"

_PYTHON = re.compile(r"python[\d.]*w?|pypy[\d.]*")
_MAY_CALL_MODELS = re.compile(r"node|npx|bun|bunx|deno|java|ruby|dotnet|uv|uvx|claude|codex|gemini|opencode")
_BEFORE_PROGRAM = re.compile(r"\w+=.*|(.*/)?(env|exec|nohup|time)")
_SHEBANG_BYTES = 512


def possible_callers(command: Any) -> Iterator[str]:
    """`command` is a list of arguments, or a line for the shell."""
    if isinstance(command, str | bytes | os.PathLike):
        command = ["sh", "-c", command]
    words = [os.fsdecode(word) for word in command]
    commands = [words]
    if words[1:2] == ["-c"] and words[0].endswith("sh"):
        commands = [part.split() for part in re.split(r"[;&|\n]", words[2])]

    for each in commands:
        program = next((word.strip("\"'") for word in each if not _BEFORE_PROGRAM.fullmatch(word)), "")
        name = Path(program).name.removesuffix(".exe")
        if _PYTHON.fullmatch(name):
            yield OTHER_PYTHON
        elif _MAY_CALL_MODELS.fullmatch(name) or _is_python_script(program):
            yield name


def _is_python_script(program: str) -> bool:
    path = shutil.which(program)
    if path is None or not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        start = file.read(_SHEBANG_BYTES)
    # Installers put a long path to Python on the second line.
    return start.startswith(b"#!") and any(b"python" in line for line in start.splitlines()[:2])
