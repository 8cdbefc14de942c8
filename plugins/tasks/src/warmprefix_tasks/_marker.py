"""The file that tells a CLI that it runs inside a managed task, whatever its environment says."""

import json
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from ._errors import MarkerError
from ._files import write_atomically

VERSION = 1
MAX_MARKER_BYTES = 2**16
_MAX_READ_BYTES = 2**24  # Another program's marker may be larger than ours, and still names its owner.
_FILE = Path(".warmprefix-task", "marker.json")
_LOCK_SECONDS = 10
_OWNER = re.compile(rb'"owner"\s*:\s*"([^"]*)"')


@dataclass(frozen=True)
class Marker:
    """A claim on a workspace."""

    workspace: Path
    """The claimed folder, absolute and without links."""
    owner: str
    data: Mapping[str, str]
    """What the owner gave to `write_marker`."""


class _DamagedError(MarkerError):
    """A marker that cannot be used. It may be reclaimed, unless it still names another owner."""

    def __init__(self, path: Path, problem: object, owner: object = None) -> None:
        super().__init__(f"{path} is unreadable: {problem}. Have the platform write it again.")
        self.owner = owner


def find_marker(start: str | PathLike[str] = ".") -> Marker | None:
    """The nearest marker at or above `start`. An unreadable one raises, since None would mean "not in a task"."""
    with _as_marker_errors(start):
        folder = Path(start).resolve()
        for workspace in (folder, *folder.parents):
            try:
                marker = _read(workspace)
            except _DamagedError as error:
                raise MarkerError(str(error)) from None
            if marker is not None:
                return marker
    return None


def write_marker(workspace: str | PathLike[str], owner: str, data: Mapping[str, str] | None = None) -> Marker:
    """Claim a workspace, or update the owner's marker. Raises MarkerError if the workspace is another owner's.

    Of several claimants exactly one wins. The agent can read `data`, so keep secrets out of it.

    The file is `.warmprefix-task/marker.json`, in a folder that git ignores, and has at most 64 KiB:
    `{"version": 1, "owner": "runner-1", "data": {"task": "T-9"}}`. It is replaced atomically under a file lock, for
    which this waits up to 10 seconds.

    A damaged marker is reclaimed if it is cut off or names no other owner. One of a newer format, in a legacy encoding
    or without the right to read it raises MarkerError. The same holds for `remove_marker`.
    """
    fields = dict(data or {})
    if not _is_well_formed(owner, fields):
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
    """Release a workspace, if it is claimed. Raises MarkerError if it is another owner's."""
    if Path(workspace, _FILE.parent).exists():
        with _claimed(workspace, owner) as folder:
            (folder / _FILE).unlink(missing_ok=True)


@contextmanager
def _claimed(workspace: str | PathLike[str], owner: str) -> Iterator[Path]:
    """Check and change under one lock, or two claimants could both find the workspace free."""
    from filelock import FileLock  # A CLI that only looks for the marker never pays for this import.

    with _as_marker_errors(workspace):
        folder = Path(workspace).resolve()
        marker_folder = folder / _FILE.parent
        if marker_folder.is_symlink():
            raise MarkerError(f"{marker_folder} is a link. Remove it.")
        marker_folder.mkdir(exist_ok=True)
        with FileLock(marker_folder / "lock", timeout=_LOCK_SECONDS):
            present_owner = _owner_of(folder)
            if present_owner not in (None, "", owner):
                raise MarkerError(f"{folder} belongs to {present_owner!r}. Use another folder, or have it released.")
            yield folder


@contextmanager
def _as_marker_errors(folder: str | PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MarkerError(f"Cannot use the marker of {folder}: {error}. Check the folder and its rights.") from error


def _owner_of(workspace: Path) -> object:
    try:
        marker = _read(workspace)
    except _DamagedError as error:
        return error.owner
    return marker.owner if marker else None


def _read(workspace: Path) -> Marker | None:
    path = workspace / _FILE
    try:
        content = _read_bytes(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    document = _parse(path, content)

    version = document.get("version")
    owner = document.get("owner")
    data = document.get("data")
    if isinstance(version, int) and version > VERSION:
        raise MarkerError(f"{path} has the newer version {version}. Upgrade warmprefix-tasks.")
    if len(content) > MAX_MARKER_BYTES:
        raise _DamagedError(path, f"it is larger than {MAX_MARKER_BYTES // 1024} KiB", owner)
    if version != VERSION or not _is_well_formed(owner, data):
        raise _DamagedError(path, "it needs version 1, an owner, and data of strings only", owner)
    return Marker(workspace, document["owner"], document["data"])


def _read_bytes(path: Path) -> bytes:
    status = path.lstat()
    if not stat.S_ISREG(status.st_mode):
        raise _DamagedError(path, "it is not a plain file")
    if status.st_size > _MAX_READ_BYTES:
        raise MarkerError(f"{path} is unreadable: it is far too large for a marker. Remove it.")
    return path.read_bytes()


def _parse(path: Path, content: bytes) -> dict[str, Any]:
    try:
        document = json.loads(content)
    except UnicodeDecodeError as error:
        if b'"owner"' in content:  # Somebody's marker, which we cannot prove to be ours.
            raise MarkerError(f"{path} is unreadable: it is not UTF-8 text. Save it as UTF-8, or remove it.") from None
        raise _DamagedError(path, error) from None
    except (ValueError, RecursionError) as error:
        raise _DamagedError(path, error, _legible_owner(content)) from None
    if not isinstance(document, dict):
        raise _DamagedError(path, "it is not a JSON object")
    return document


def _legible_owner(content: bytes) -> str | None:
    """A stray comma or comment does not end a claim. A file that was cut off never made one."""
    is_cut_off = content.count(b"{") > content.count(b"}")
    owners: list[bytes] = _OWNER.findall(content)
    if is_cut_off or not owners:
        return None
    return owners[-1].decode(errors="replace")  # The data, which we write first, may have a key of that name.


def _is_well_formed(owner: object, data: object) -> bool:
    if not owner or not isinstance(data, dict):
        return False
    return all(isinstance(value, str) for value in (owner, *data.keys(), *data.values()))
