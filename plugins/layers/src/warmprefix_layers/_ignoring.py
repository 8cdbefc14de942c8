"""Asking git what it ignores. Paths are real ones, and where git fails or is late there is no answer."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from . import _git

_LIST_COMMAND = "--literal-pathspecs ls-files -z --cached --others --exclude-standard --"
# This fits any command line, and git's output even where a merge lists each name three times.
_NAME_BYTES_PER_CALL = 16_000


def needs_git(file: Path, root: Path) -> bool:
    """Without a repository or a .gitignore above it, nothing can ignore it."""
    return any(map(_has_repository, _folders_above(file, root))) or _is_under_a_list(file, root)


def ignored_files(files: Iterable[Path], root: Path, deadline: float) -> dict[Path, bool]:
    """Whether each is ignored, by the lists at or below `root`. One call answers for many files of a repository."""
    by_repository: dict[Path | None, list[Path]] = defaultdict(list)
    for file in files:
        by_repository[next(filter(_has_repository, _folders_above(file, root)), None)].append(file)

    answers: dict[Path, bool] = {}
    for repository, group in by_repository.items():
        if repository is None:
            answers |= _ignored_without_repository(group, root, deadline)
        elif repository == root:
            answers |= _unlisted(group, root, deadline)
        else:
            answers |= _ignored_in_nested(group, repository, root, deadline)
    return answers


def is_folder_ignored(folder: Path, repository: Path, deadline: float) -> bool | None:
    """By the patterns, since a listing cannot tell an ignored folder from an empty one."""
    if not _has_repository(repository):
        return False
    name = "./" + folder.relative_to(repository).as_posix()
    command = ["check-ignore", "--no-index", "--", name]
    match = _git.run(repository, deadline, command, {}, looks_up=False, good_codes=(0, 1))
    if match is None:
        return None
    if not match.text:
        return False
    # A folder that holds tracked files is part of the repository, whatever matches it.
    return _unlisted([folder], repository, deadline).get(folder)


def _folders_above(path: Path, root: Path) -> list[Path]:
    return [folder for folder in path.parents if folder.is_relative_to(root)]


def _has_repository(folder: Path) -> bool:
    """An empty .git folder only marks a project's root. A worktree or a submodule has a file of that name."""
    return (folder / ".git/objects").exists() or (folder / ".git").is_file()


def _ignored_in_nested(files: list[Path], repository: Path, root: Path, deadline: float) -> dict[Path, bool]:
    """A submodule or a nested clone may be ignored as a whole."""
    whole = ignored_files([repository], root, deadline)
    if not whole:
        return {}
    if whole[repository]:
        return dict.fromkeys(files, True)
    return _unlisted(files, repository, deadline)


def _ignored_without_repository(files: list[Path], root: Path, deadline: float) -> dict[Path, bool]:
    """A copy that lacks its .git still says what is private. An empty repository lets git read that."""
    answers = {file: False for file in files if not _is_under_a_list(file, root)}
    in_doubt = [file for file in files if file not in answers]
    if not in_doubt:
        return answers
    with tempfile.TemporaryDirectory(prefix="warmprefix-") as empty:
        if _git.run(Path(empty), deadline, ["init", "--bare", "--template="], {}) is None:
            return answers
        return answers | _unlisted(in_doubt, root, deadline, [f"--git-dir={empty}", "--work-tree=."])


def _is_under_a_list(file: Path, root: Path) -> bool:
    return any((folder / ".gitignore").exists() for folder in _folders_above(file, root))


def _unlisted(paths: list[Path], work_tree: Path, deadline: float, options: Sequence[str] = ()) -> dict[Path, bool]:
    """Not `check-ignore`, which takes a name for a pattern, and passes whatever it does not find."""
    answers: dict[Path, bool] = {}
    for names in _batches(path.relative_to(work_tree).as_posix() for path in paths):
        listing = _git.run(work_tree, deadline, [*options, *_LIST_COMMAND.split(), *names], {}, looks_up=False)
        if listing is None:
            break
        listed = {Path(name) for name in listing.text.split("\0") if name}
        listed |= {folder for path in listed for folder in path.parents}
        answers |= {work_tree / name: Path(name) not in listed for name in names}
    return answers


def _batches(names: Iterable[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for name in names:
        batch.append(name)
        size += len(os.fsencode(name)) + 1
        if size >= _NAME_BYTES_PER_CALL:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch
