"""Git's last answers on what it ignores, so that one late git does not revoke a rule."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from warmprefix.toolkit import on_reset

MAX_FOLDERS = 1024
MAX_PATHS = 4096


class Answers:
    """Whether each path was ignored. Threads share it without a lock, so each step is one operation on the dict."""

    def __init__(self) -> None:
        self._ignored: dict[Path, bool] = {}

    def get(self, path: Path) -> bool | None:
        return self._ignored.get(path)

    def paths(self) -> list[Path]:
        return list(self._ignored.copy())

    def update(self, answers: Mapping[Path, bool]) -> None:
        self._ignored.update(answers)
        for oldest in self.paths()[:-MAX_PATHS]:
            self._ignored.pop(oldest, None)


@lru_cache(maxsize=MAX_FOLDERS)
def last_answers(folder: Path) -> Answers:
    """Those for the working folder `folder`: on itself, and on what its rules import."""
    return Answers()


on_reset(last_answers.cache_clear)
