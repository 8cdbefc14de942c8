"""Where a project ends, and which files its links and imports may lead to.

A project may be a stranger's, so its own files must not be able to put any file of this machine in a prompt.
"""

import os
from pathlib import Path

from warmprefix import LayerError

from . import git

_SETTINGS_VARIABLES = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME")


class Project:
    """The project around `folder`, for one reading. Its checks take real paths, and raise LayerError with a reason."""

    def __init__(self, folder: Path, git_timeout: float) -> None:
        self.folder = folder
        self._home = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 - Path.home raises without one.
        self.root = self._find_root()
        self._git_timeout = git_timeout
        self._git_has_failed = False

    def check_inside(self, file: Path) -> None:
        if not file.is_relative_to(self.root):
            raise LayerError("it leads outside the project. Copy it in, or name it in global_rules or soul")
        if self._is_users_own(file):
            raise LayerError("it is among the user's own settings. Name it in global_rules to send it")
        if _holds_credentials(file.relative_to(self.root)):
            raise LayerError("such a file often holds credentials. Copy what the model needs into another")

    def check_shared(self, file: Path) -> None:
        """It must be inside, and of the files that a clone would have too."""
        self.check_inside(file)
        # A git that hangs is waited for once, and not for every file.
        ignored = None if self._git_has_failed else git.is_ignored(file, self.root, self._git_timeout)
        if ignored is None:
            self._git_has_failed = True
            raise LayerError("git did not say whether it is ignored. Check that git 2.31 or later works in its folder")
        if ignored:
            raise LayerError("git ignores it. Copy what the model needs into another file")

    def _find_root(self) -> Path:
        repository = git.repository_root(self.folder)
        if repository is None:
            return self.folder
        # A home folder that is kept in git does not make one project of all that is in it.
        if self.folder.is_relative_to(self._home) and self._home.is_relative_to(repository):
            return self.folder
        return repository

    def _is_users_own(self, file: Path) -> bool:
        """For a project that holds the home folder, or another place of the user's settings."""
        places = [Path(os.path.realpath(os.environ[name])) for name in _SETTINGS_VARIABLES if os.environ.get(name)]
        places += [path for path in (file, *file.parents) if path.parent == self._home and path.name.startswith(".")]
        return any(file.is_relative_to(place) and not self.folder.is_relative_to(place) for place in places)


def _holds_credentials(path: Path) -> bool:
    name = path.name.lower()
    is_environment = name.startswith(".env") and not name.endswith((".example", ".sample", ".template"))
    return is_environment or ".git" in (part.lower() for part in path.parts)
