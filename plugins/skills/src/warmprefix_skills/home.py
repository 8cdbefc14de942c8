"""The skills that the user keeps for every project, which are read only when a setting names them."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

_SETTINGS_VARIABLES = ("CLAUDE_CONFIG_DIR", "CODEX_HOME")


def absolute(folder: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(folder)).absolute()  # noqa: PTH111 - Path.expanduser raises where there is no home.


def is_home(folder: Path) -> bool:
    return _real(folder) == _real(absolute("~"))


class OwnSkills:
    """Where the user's own skills are, for one search of the folder `root`."""

    def __init__(self, root: Path) -> None:
        self._root = Path(os.path.normpath(root))

    def reached_unasked(self, folder: Path) -> bool:
        """Whether a link has taken the search to them, though `root` is none of their folders."""
        real = _real(folder)
        if real == Path(os.path.normpath(folder)):
            return False
        return not self._forbidden.isdisjoint([real, *real.parents])

    @cached_property
    def _forbidden(self) -> set[Path]:
        folders = _own_folders()
        for folder in [*folders, *map(_real, folders)]:
            if self._root.is_relative_to(folder) or self._root == folder.parent:
                return set()
        # A skill is often kept elsewhere, with a link in such a folder.
        skills = [skill for folder in folders for skill in _matches(folder, "*")]
        return set(map(_real, [*folders, *skills]))


def _own_folders() -> list[Path]:
    """Each coding CLI has one, such as ~/.claude/skills."""
    settings = absolute(os.environ.get("XDG_CONFIG_HOME") or "~/.config")
    moved = [absolute(os.environ[name]) / "skills" for name in _SETTINGS_VARIABLES if os.environ.get(name)]
    return [*_matches(absolute("~"), ".*/skills"), *_matches(settings, "*/skills"), *moved]


def _matches(folder: Path, pattern: str) -> list[Path]:
    with suppress(OSError):
        return list(folder.glob(pattern))
    return []


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
