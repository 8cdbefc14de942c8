"""Where a project ends, and which files its links and imports may lead to.

A project may be a stranger's, so its own files must not be able to put any file of this machine in a prompt.
"""

import os
import time
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from warmprefix import LayerError

from . import _git, _ignoring
from ._answers import last_answers
from ._files import warn_left_out

_SETTINGS_VARIABLES = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME")


class Project:
    """The project around `folder`, for one reading. Its checks take real paths, and raise LayerError with a reason."""

    def __init__(self, folder: Path, git_timeout: float) -> None:
        self.folder = folder
        self._home = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 - Path.home raises without one.
        self._git_timeout = git_timeout
        self._git_has_failed = False
        self._answers = last_answers(folder)
        self._asked: set[Path] = set()

    @property
    def is_home(self) -> bool:
        return self.folder == self._home

    @cached_property
    def root(self) -> Path:
        repository = _git.repository_root(self.folder)
        if repository is None or repository == self.folder:
            return self.folder
        # A home folder that is kept in git does not make one project of all that is in it.
        if self.folder.is_relative_to(self._home) and self._home.is_relative_to(repository):
            return self.folder
        if self._is_kept_out_of(repository):
            return self.folder
        return repository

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
        if not _ignoring.needs_git(file, self.root):
            return
        self.ask_about([file])
        ignored = self._answers.get(file)
        if ignored is None:
            raise LayerError("git did not say whether it is ignored. Check that git 2.31 or later works in its folder")
        if ignored:
            raise LayerError("git ignores it. Copy what the model needs into another file")

    def ask_about(self, files: Iterable[Path]) -> None:
        """Ask git about many files at once, ahead of their checks."""
        wanted = {file for file in files if file not in self._asked and _ignoring.needs_git(file, self.root)}
        # A git that hangs is waited for once, and not for every file.
        if not wanted or self._git_has_failed:
            return
        batch = sorted(wanted)
        if not self._asked:
            # The imports of earlier turns will most likely come up again.
            known = filter(os.path.isfile, self._answers.paths())
            batch += [file for file in known if file not in wanted and _ignoring.needs_git(file, self.root)]
        answers = _ignoring.ignored_files(batch, self.root, self._deadline())
        self._answers.update(answers)
        self._asked.update(batch)
        self._git_has_failed = not wanted.issubset(answers)

    def _is_kept_out_of(self, repository: Path) -> bool:
        """An ignored folder is somebody's data, such as a tenant's, and the repository's rules are not for it."""
        answer = _ignoring.is_folder_ignored(self.folder, repository, self._deadline())
        if answer is None:
            self._git_has_failed = True
        else:
            self._answers.update({self.folder: answer})
        ignored = self._answers.get(self.folder)
        if ignored is None:
            reason = "git did not say whether it ignores that folder. Check that git 2.31 or later works there."
            warn_left_out(f"The repository around {self.folder}", reason)
            return True
        return ignored

    def _deadline(self) -> float:
        return time.monotonic() + self._git_timeout

    def _is_users_own(self, file: Path) -> bool:
        """For a project that holds the home folder, or another place of the user's settings."""
        places = [Path(os.path.realpath(os.environ[name])) for name in _SETTINGS_VARIABLES if os.environ.get(name)]
        places += [path for path in (file, *file.parents) if path.parent == self._home and path.name.startswith(".")]
        return any(file.is_relative_to(place) and not self.folder.is_relative_to(place) for place in places)


def _holds_credentials(path: Path) -> bool:
    name = path.name.lower()
    is_environment = name.startswith(".env") and not name.endswith((".example", ".sample", ".template"))
    return is_environment or ".git" in (part.lower() for part in path.parts)
