"""Reading memory and rules files."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from warmprefix import LayerError

from .git import repository_root

MAX_FILE_BYTES = 2**20
RULES_NAMES = ("AGENTS.md", "CLAUDE.md")

_IMPORTS = {start + name for name in RULES_NAMES for start in ("@", "@./")}
logger = logging.getLogger("warmprefix")


def read(file: Path) -> str:
    """The text of a file, or nothing if there is no such file."""
    if not file.is_file():
        return ""
    if file.stat().st_size > MAX_FILE_BYTES:
        raise LayerError(f"{file} is larger than {MAX_FILE_BYTES // 2**20} MiB. Shorten it")
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := file.read_text(encoding="utf-8-sig")):
            return text.strip()
    raise LayerError(f"{file} is not UTF-8 text. Save it as UTF-8")


def global_rules(files: Sequence[Path]) -> dict[str, str]:
    """Each distinct text, with the name of the first file that holds it."""
    return _distinct([(file, file.name) for file in files])


def project_rules(folder: Path) -> dict[str, str]:
    """The same, from the repository's root down to `folder`. Names are relative, so checkouts share a prefix."""
    root = repository_root(folder) or folder
    return _distinct([(file, file.relative_to(root).as_posix()) for file in _project_files(root, folder)])


def _project_files(root: Path, folder: Path) -> Iterator[Path]:
    places = [place for place in (*reversed(folder.parents), folder) if place.is_relative_to(root)]
    for file in filter(Path.is_file, (place / name for place in places for name in RULES_NAMES)):
        target = file.resolve()
        # A cloned repository must not be able to put any file of this machine in a prompt.
        if target.is_relative_to(root) or target.name in RULES_NAMES:
            yield file
        else:
            logger.warning("%s is left out: it links to a file outside the project. Copy the rules into it.", file)


def _distinct(files: Sequence[tuple[Path, str]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for file, name in files:
        text = "\n".join(line for line in read(file).split("\n") if line.rstrip() not in _IMPORTS).strip()
        if text and text not in RULES_NAMES:  # A bare name is a symbolic link that was checked out as text.
            found.setdefault(text, name)
    return found
