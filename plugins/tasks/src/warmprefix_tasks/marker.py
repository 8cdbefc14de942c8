"""The file that tells a CLI that it runs inside a managed task, whatever its environment says."""

import json
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from .errors import MarkerError
from .files import write_atomically

VERSION = 1
MAX_MARKER_BYTES = 2**16
_FILE = Path(".warmprefix-task", "marker.json")
_LOCK_SECONDS = 10


@dataclass(frozen=True)
class Marker:
    workspace: Path
    owner: str
    data: Mapping[str, str]


class _UnreadableError(MarkerError):
    """Nobody can show that this marker is theirs."""


def find_marker(start: str | PathLike[str] = ".") -> Marker | None:
    """The nearest marker at or above `start`. An unreadable one raises, since None would mean "not in a task"."""
    with _reporting(start):
        folder = Path(start).resolve()
        return next(filter(None, map(_read, (folder, *folder.parents))), None)


def write_marker(workspace: str | PathLike[str], owner: str, data: Mapping[str, str] | None = None) -> Marker:
    """Claim a workspace, or update the owner's marker. The agent can read `data`, so keep secrets out of it."""
    fields = dict(data or {})
    if not _well_formed(owner, fields):
        raise MarkerError("A marker needs an owner, and data of strings only. Convert other values with str().")
    content = json.dumps({"version": VERSION, "owner": owner, "data": fields}, sort_keys=True).encode()
    if len(content) > MAX_MARKER_BYTES:
        raise MarkerError(f"A marker holds at most {MAX_MARKER_BYTES // 1024} KiB. Keep ids in it, not content.")
    with _claimed(workspace, owner) as folder:
        # Once committed, a marker would make every clone look like a managed task.
        write_atomically((folder / _FILE).with_name(".gitignore"), b"*\n")
        write_atomically(folder / _FILE, content)
    return Marker(folder, owner, fields)


def remove_marker(workspace: str | PathLike[str], owner: str) -> None:
    """Release a workspace. Another owner's marker is refused."""
    if Path(workspace, _FILE.parent).exists():
        with _claimed(workspace, owner) as folder:
            (folder / _FILE).unlink(missing_ok=True)


@contextmanager
def _claimed(workspace: str | PathLike[str], owner: str) -> Iterator[Path]:
    """Check and change under one lock, or two claimants could both find the workspace free."""
    from filelock import FileLock  # A CLI that only looks for the marker never pays for this import.

    with _reporting(workspace):
        folder = Path(workspace).resolve()
        home = folder / _FILE.parent
        if home.is_symlink():
            raise MarkerError(f"{home} is a link. Remove it.")
        home.mkdir(exist_ok=True)
        with FileLock(home / "lock", timeout=_LOCK_SECONDS):
            try:
                found = _read(folder)
            except _UnreadableError:
                found = None
            if found and found.owner != owner:
                raise MarkerError(f"{folder} belongs to {found.owner!r}. Use another folder, or have it released.")
            yield folder


@contextmanager
def _reporting(folder: str | PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MarkerError(f"Cannot use the marker of {folder}: {error}. Check the folder and its rights.") from error


def _well_formed(owner: object, data: object) -> bool:
    return bool(owner) and isinstance(data, dict) and all(isinstance(s, str) for s in (owner, *data, *data.values()))


def _read(workspace: Path) -> Marker | None:
    path = workspace / _FILE
    try:
        status = path.lstat()
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_MARKER_BYTES:
            raise ValueError("it is not a small, plain file")
        match json.loads(path.read_text(encoding="utf-8-sig")):
            case {"version": int(version)} if version > VERSION:
                raise MarkerError(f"{path} has the newer version {version}. Upgrade warmprefix-tasks.")
            case {"version": 1, "owner": owner, "data": data} if _well_formed(owner, data):
                return Marker(workspace, owner, data)
        raise ValueError("it lacks a version, an owner or data")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (PermissionError, ValueError, RecursionError) as error:
        raise _UnreadableError(f"{path} is unreadable: {error}. Have the platform write it again.") from None
