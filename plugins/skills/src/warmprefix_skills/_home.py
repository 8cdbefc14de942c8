"""What the user keeps at home for every project, which is read only when a setting names it."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

_SETTINGS_VARIABLES = ("CLAUDE_CONFIG_DIR", "CODEX_HOME")


class SkillsFolder(NamedTuple):
    path: Path
    project: Path | None = None
    """Set for a default folder, which nobody named."""


def absolute(folder: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(folder)).absolute()  # noqa: PTH111 - Path.expanduser raises where there is no home.


def is_home(folder: Path) -> bool:
    return _real(folder) == _real(absolute("~"))


class OwnSkills:
    """Where the user's own skills may be, for one search of a folder."""

    def __init__(self, searched: SkillsFolder) -> None:
        self._root = Path(os.path.normpath(searched.path))
        self._project = searched.project

    def reached_unasked(self, folder: Path) -> bool:
        """Whether a link has taken the search to them, or through them, though their folder was not named."""
        real = _real(folder)
        if real == Path(os.path.normpath(folder)):
            return False
        return any(self._is_forbidden(stop) for stop in [*_links_on_the_way(folder), real])

    def _is_forbidden(self, stop: Path) -> bool:
        places = self._forbidden.intersection([stop, *stop.parents])
        if self._project and stop.is_relative_to(self._project):
            # A project may lie in such a place, as in ~/.cache, and link within itself.
            return not all(self._root.is_relative_to(place) for place in places)
        return bool(places)

    @cached_property
    def _forbidden(self) -> set[Path]:
        folders = _own_folders()
        if self._project:
            return set(map(_real, [*folders, *_settings_folders()]))
        for folder in [*folders, *map(_real, folders)]:
            if self._root.is_relative_to(folder) or self._root == folder.parent:
                return set()
        return set(map(_real, folders))


def _settings_folders() -> list[Path]:
    return [*_matches(absolute("~"), ".*"), _config_home(), *_moved_settings()]


def _own_folders() -> list[Path]:
    """Each coding CLI has one, such as ~/.claude/skills."""
    moved = [folder / "skills" for folder in _moved_settings()]
    return [*_matches(absolute("~"), ".*/skills"), *_matches(_config_home(), "*/skills"), *moved]


def _config_home() -> Path:
    return absolute(os.environ.get("XDG_CONFIG_HOME") or "~/.config")


def _moved_settings() -> list[Path]:
    return [absolute(os.environ[name]) for name in _SETTINGS_VARIABLES if os.environ.get(name)]


def _links_on_the_way(path: Path) -> list[Path]:
    """Where each link lies that `path` passes. The user's folders often hold only links to skills kept elsewhere."""
    links: list[Path] = []
    waiting = [path]
    while waiting:
        target = waiting.pop()
        for step in filter(os.path.islink, [target, *target.parents]):
            link = _real(step.parent) / step.name
            if link not in links:
                links.append(link)
                with suppress(OSError):  # It was removed meanwhile.
                    waiting.append(link.parent / link.readlink())
    return links


def _matches(folder: Path, pattern: str) -> list[Path]:
    with suppress(OSError):
        return list(folder.glob(pattern))
    return []


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
