"""Paths that stay inside their folder, on every file system."""

import os
import re
import stat
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from ._errors import UnreadableFileError

MANIFEST = ".warmprefix.json"
MAX_DEPTH = 32
LITTER = (MANIFEST, ".git", ".DS_Store", "__pycache__", "node_modules", ".venv")
# Windows drops a final dot or space, and keeps some names for devices. Git runs what a .git folder configures.
_UNSAFE = re.compile(
    r'.*[\x00-\x1f\x7f\ud800-\udfff\\:*?"<>|].*|.*[. ]|'
    r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|\.git|git~\d|\.warmprefix\..*",
    re.IGNORECASE | re.DOTALL,
)


def is_safe(path: object) -> bool:
    """Whether it is a relative path that every file system takes as written."""
    if not isinstance(path, str):
        return False
    parts = path.split("/")
    return len(parts) <= MAX_DEPTH and all(map(_is_safe_part, parts))


def _is_safe_part(part: str) -> bool:
    size = len(part.encode(errors="replace"))
    return 0 < size <= 255 and not _UNSAFE.fullmatch(part)


def is_executable(file: Path) -> bool:
    return bool(file.stat().st_mode & stat.S_IXUSR)


def fold_case(path: str) -> str:
    """Equal for paths that macOS or Windows takes for the same."""
    return unicodedata.normalize("NFC", path).casefold()


def folders_of(paths: Iterable[str]) -> set[str]:
    """Every folder on the way to these paths: "a/b/c" gives "a" and "a/b"."""
    return {path[: slash.start()] for path in paths for slash in re.finditer("/", path)}


def resolve_inside(folder: Path, path: str) -> Path:
    """The real place of `path`, which no link may take out of `folder`."""
    real = Path(os.path.realpath(folder / path))
    if not real.is_relative_to(os.path.realpath(folder)):
        message = f"{folder / path} leads outside {folder}. Replace the link with a copy."
        raise UnreadableFileError(message, "is a link that leads outside the skill")
    return real


def read_inside(folder: Path, path: str, limit: int) -> bytes:
    """At most one byte over `limit`, which is enough to tell that the file is too large."""
    real = resolve_inside(folder, path)
    try:
        if not real.is_file():
            reason = "is missing or not a plain file"
            raise UnreadableFileError(f"{folder / path} {reason}. Add the file, or remove what is there.", reason)
        with real.open("rb") as file:
            return file.read(min(limit, real.stat().st_size) + 1)
    except OSError as error:
        message = f"Cannot read {folder / path}: {error.strerror}. Check its permissions."
        raise UnreadableFileError(message, f"cannot be read: {error.strerror}") from error


def walk(folder: Path, skip: tuple[str, ...] = LITTER) -> Iterator[str]:
    """The relative path of everything but folders, in a fixed order. Links are listed and not followed."""
    for parent, folders, files in os.walk(folder):
        links = [name for name in folders if Path(parent, name).is_symlink()]
        folders[:] = sorted(set(folders).difference(skip))
        for name in sorted({*files, *links}.difference(skip)):
            yield Path(parent, name).relative_to(folder).as_posix()
