"""Writing bundles where a coding CLI looks for skills."""

import json
import logging
import os
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Literal

from .bundles import MAX_BUNDLE_BYTES, Bundle, digest
from .errors import SkillError
from .paths import MANIFEST, fold, folders_of, inside, is_safe, read_inside, walk
from .skill import SKILL_FILE

CLI_FOLDERS = {
    "claude": ".claude",
    "codebuddy": ".codebuddy",
    "copilot": ".github",
    "cursor": ".cursor",
    "kimi": ".kimi",
    "opencode": ".opencode",
}
OTHER_FOLDER = ".agent_context"
_LOCK_SECONDS = 60

Outcome = Literal["written", "unchanged", "kept", "removed"]
Owned = dict[str, list[str]]
"""The digests that each of our files may have: two while an update is under way."""

logger = logging.getLogger("warmprefix")


def install_skills(
    bundles: Iterable[Bundle],
    workspace: str | PathLike[str],
    cli: str = "",
    *,
    folders: Mapping[str, str] | None = None,
    prune: bool = False,
) -> dict[str, Outcome]:
    """Write or update each skill, unless the user's files are in the way. `prune` removes our other skills."""
    from filelock import FileLock

    table = CLI_FOLDERS | {name.lower(): folder for name, folder in (folders or {}).items()}
    if not is_safe(folder := table.get(cli.lower(), OTHER_FOLDER)):
        raise SkillError(f"The folder {folder!r} for {cli!r} is unsafe. Give a relative path such as '.mycli'.")
    wanted = _by_name(bundles)
    if not Path(workspace).is_dir():
        raise SkillError(f"The workspace {workspace} is not a folder. Create it first.")
    root = inside(Path(workspace), f"{folder}/skills")
    if ".git" in map(fold, root.relative_to(os.path.realpath(workspace)).parts):
        raise SkillError(f"{folder}/skills leads into {root}, where git runs hooks. Remove the link.")
    if not wanted and not root.exists():
        return {}
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root / ".warmprefix.lock", timeout=_LOCK_SECONDS):
            others = [path for path in sorted(root.iterdir()) if prune and path.name not in wanted and _owned(path)]
            # Removals go first: where case is ignored, the old `PDF` is in the way of the new `pdf`.
            outcomes = {path.name: _sync(path, None) for path in others}
            return outcomes | {name: _sync(root / name, bundle) for name, bundle in wanted.items()}
    except OSError as error:
        raise SkillError(f"Cannot write skills to {root}: {error}. Mend that and install again.") from error


def _by_name(bundles: Iterable[Bundle]) -> dict[str, Bundle]:
    found: dict[str, Bundle] = {}
    for bundle in bundles:
        name = bundle.skill.name
        if not is_safe(name) or "/" in name or name.startswith("."):
            raise SkillError(f"The skill name {name!r} cannot be a folder's. Use letters, digits and hyphens.")
        if found.setdefault(fold(name), bundle).hash != bundle.hash:
            raise SkillError(f"Two different bundles are named {name!r}. Rename one of them.")
    return {bundle.skill.name: bundle for bundle in found.values()}


def _owned(folder: Path) -> Owned | None:
    """What we wrote here, or None for a user's folder. The paths are only ever compared with those on disk."""
    with suppress(SkillError, ValueError, RecursionError):
        match None if folder.is_symlink() else json.loads(read_inside(folder, MANIFEST, MAX_BUNDLE_BYTES)):
            case {"version": 1, "files": dict(files)} if all(isinstance(each, list) for each in files.values()):
                return files
    return None


def _survey(folder: Path, owned: Owned) -> tuple[dict[str, str], list[str]]:
    """Our untouched files with their digests, and the paths of all else."""
    ours, theirs = {}, []
    for path in walk(folder, skip=()):
        plain = path in owned and not (folder / path).is_symlink() and (folder / path).is_file()
        if plain and (found := digest(read_inside(folder, path, MAX_BUNDLE_BYTES))) in owned[path]:
            ours[path] = found
        elif path != MANIFEST:
            theirs.append(path)
    return ours, theirs


def _sync(folder: Path, bundle: Bundle | None) -> Outcome:
    """Make our files in `folder` those of `bundle`, or touch nothing: half an update could break the skill."""
    files, executable = (bundle.files, bundle.executable) if bundle else ({}, frozenset())
    owned = _owned(folder)
    if owned is None and (folder.is_symlink() or folder.is_file() or any(walk(folder, skip=()))):
        return _keep(folder, "it was not installed by warmprefix")
    ours, theirs = _survey(folder, owned or {})
    needed = set(map(fold, files))
    taken = needed | folders_of(needed) | set(map(fold, owned or ()))
    for path in theirs:
        if fold(path) in taken or not needed.isdisjoint(folders_of([fold(path)])):
            return _keep(folder, f"{path!r} was edited or added by someone else")

    new = {path: digest(data) for path, data in files.items()}
    changed = [
        path for path in files if ours.get(path) != new[path] or _mode_differs(folder / path, path in executable)
    ]
    final = {path: [found] for path, found in new.items()}
    if not changed and owned == final:
        return "unchanged"
    # Both versions are ours until the end, so that the next call can finish an interrupted update.
    _record(folder, {path: [each[path] for each in (ours, new) if path in each] for path in ours | new})
    for path in ours.keys() - new.keys():
        (folder / path).unlink()
    for path in sorted(folders_of(ours), reverse=True):
        with suppress(OSError):  # Not empty.
            (folder / path).rmdir()
    for path in sorted(changed, key=lambda path: path == SKILL_FILE):  # A CLI finds the skill once it is whole.
        _write(folder, path, files[path], path in executable)
    _record(folder, final)
    if not bundle and not any(path.name != MANIFEST for path in folder.iterdir()):
        (folder / MANIFEST).unlink()
        folder.rmdir()
    return "written" if bundle else "removed"


def _keep(folder: Path, reason: str) -> Outcome:
    logger.warning("%r is kept as it is: %s. Move it away to have the skill managed.", str(folder), reason)
    return "kept"


def _mode_differs(file: Path, executable: bool) -> bool:
    return os.name == "posix" and bool(file.stat().st_mode & 0o100) != executable


def _record(folder: Path, owned: Owned) -> None:
    _write(folder, MANIFEST, json.dumps({"version": 1, "files": owned}, indent=1, sort_keys=True).encode())


def _write(folder: Path, path: str, data: bytes, executable: bool = False) -> None:
    """By renaming, so that no reader sees half a file and nothing is written through a hard link."""
    draft = folder.with_name(f".warmprefix.{uuid.uuid4().hex}")
    try:
        draft.touch(0o777 if executable else 0o666, exist_ok=False)
        draft.write_bytes(data)
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        draft.replace(folder / path)
    finally:
        draft.unlink(missing_ok=True)
