"""Writing bundles where a coding CLI looks for skills."""

import logging
import os
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Literal

from ._bundles import MAX_BUNDLE_BYTES, Bundle, digest
from ._errors import SkillError
from ._manifest import Manifest, dump_manifest, read_manifest
from ._paths import MANIFEST, fold_case, folders_of, is_executable, is_safe, read_inside, resolve_inside, walk
from ._skill import SKILL_FILE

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

logger = logging.getLogger("warmprefix")


def install_skills(
    bundles: Iterable[Bundle],
    workspace: str | PathLike[str],
    cli: str = "",
    *,
    folders: Mapping[str, str] | None = None,
    prune: bool = False,
) -> dict[str, Outcome]:
    """Write or update each skill in the folder of `cli`, and return what happened to each, by name.

    A file that someone else wrote or edited is never replaced or removed: that skill is "kept" as it is.
    Each skill's `.warmprefix.json` records the files that were written, with their digests. `prune` removes the skills
    that were installed earlier and are not given.

    A skill goes in `FOLDER/skills/NAME`. The folder is `.claude`, `.codebuddy`, `.cursor`, `.kimi` or `.opencode` for
    the CLI of that name, `.github` for `copilot`, and `.agent_context` for any other. `folders={"mycli": ".mycli"}`
    adds your own.

    Raises SkillError, before anything is written, for a name that cannot be a folder's, and for a skills folder that
    is a link out of the workspace or into `.git`. Installs take turns under a file lock, for which each waits up to
    60 seconds, and the next one finishes an interrupted one.
    """
    from filelock import FileLock

    cli_folder = _cli_folder(cli, folders or {})
    wanted = _by_name(bundles)
    root = _skills_root(Path(workspace), cli_folder)
    if not wanted and not root.exists():
        return {}

    outcomes: dict[str, Outcome] = {}
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root / ".warmprefix.lock", timeout=_LOCK_SECONDS):
            # Removals go first: where case is ignored, the old `PDF` is in the way of the new `pdf`.
            for folder in sorted(root.iterdir()):
                if prune and folder.name not in wanted and read_manifest(folder):
                    outcomes[folder.name] = _remove(folder)
            for name, bundle in wanted.items():
                outcomes[name] = _update(root / name, bundle.files, bundle.executable)
    except OSError as error:
        raise SkillError(f"Cannot write skills to {root}: {error}. Fix that and install again.") from error
    return outcomes


def _cli_folder(cli: str, own: Mapping[str, str]) -> str:
    table = CLI_FOLDERS | {name.lower(): folder for name, folder in own.items()}
    folder = table.get(cli.lower(), OTHER_FOLDER)
    if not is_safe(folder):
        raise SkillError(f"The folder {folder!r} for {cli!r} is unsafe. Give a relative path such as '.mycli'.")
    return folder


def _skills_root(workspace: Path, cli_folder: str) -> Path:
    if not workspace.is_dir():
        raise SkillError(f"The workspace {workspace} is not a folder. Create it first.")
    root = resolve_inside(workspace, f"{cli_folder}/skills")
    parts = root.relative_to(os.path.realpath(workspace)).parts
    if ".git" in map(fold_case, parts):
        raise SkillError(f"{cli_folder}/skills leads into {root}, where git runs hooks. Remove the link.")
    return root


def _by_name(bundles: Iterable[Bundle]) -> dict[str, Bundle]:
    distinct: dict[str, Bundle] = {}
    for bundle in bundles:
        name = bundle.skill.name
        if not is_safe(name) or "/" in name or name.startswith("."):
            raise SkillError(f"The skill name {name!r} cannot be a folder's. Use letters, digits and hyphens.")
        first = distinct.setdefault(fold_case(name), bundle)
        if first.hash != bundle.hash:
            raise SkillError(f"Two different bundles are named {name!r}. Rename one of them.")
    return {bundle.skill.name: bundle for bundle in distinct.values()}


def _remove(folder: Path) -> Outcome:
    if _update(folder, {}, frozenset()) == "kept":
        return "kept"
    if all(path.name == MANIFEST for path in folder.iterdir()):
        (folder / MANIFEST).unlink()
        folder.rmdir()
    return "removed"


def _update(folder: Path, files: Mapping[str, bytes], executable: frozenset[str]) -> Outcome:
    """Make our files in `folder` these, or touch nothing: half an update could break the skill."""
    manifest = read_manifest(folder)
    if manifest is None:
        if not folder.is_symlink() and (folder / MANIFEST).is_file():
            return _keep(folder, f"it was not installed by warmprefix, or its {MANIFEST} is damaged or newer")
        if folder.is_symlink() or folder.is_file() or any(walk(folder, skip=())):
            return _keep(folder, "it was not installed by warmprefix")
        manifest = {}

    on_disk = [path for path in walk(folder, skip=()) if path != MANIFEST]
    old = _untouched_digests(folder, on_disk, manifest)
    foreign = [path for path in on_disk if path not in old]
    obstacle = _first_in_the_way(foreign, files, manifest)
    if obstacle is not None:
        return _keep(folder, f"{obstacle!r} was edited or added by someone else")

    new = {path: digest(data) for path, data in files.items()}
    changed = [path for path in files if old.get(path) != new[path] or _mode_differs(folder, path, executable)]
    final_manifest = {path: [new[path]] for path in new}
    if not changed and manifest == final_manifest:
        return "unchanged"

    # Both versions are ours until the end, so that the next call can finish an interrupted update.
    both_versions = {path: [version[path] for version in (old, new) if path in version] for path in old | new}
    _write(folder, MANIFEST, dump_manifest(both_versions))
    for path in old.keys() - new.keys():
        (folder / path).unlink()
    for path in sorted(folders_of(old), reverse=True):
        with suppress(OSError):  # Not empty.
            (folder / path).rmdir()
    changed.sort(key=lambda path: path == SKILL_FILE)  # Last, so that a CLI finds the skill once it is whole.
    for path in changed:
        _write(folder, path, files[path], executable=path in executable)
    _write(folder, MANIFEST, dump_manifest(final_manifest))
    return "written"


def _untouched_digests(folder: Path, paths: Iterable[str], manifest: Manifest) -> dict[str, str]:
    """The digest of each file that is still as we wrote it."""
    digests = {}
    for path in paths:
        file = folder / path
        if path not in manifest or file.is_symlink() or not file.is_file():
            continue
        found = digest(read_inside(folder, path, MAX_BUNDLE_BYTES))
        if found in manifest[path]:
            digests[path] = found
    return digests


def _first_in_the_way(foreign: Iterable[str], files: Iterable[str], manifest: Manifest) -> str | None:
    """A foreign file that was ours, stands where we need a file or folder, or lies below where we need a file."""
    needed_files = set(map(fold_case, files))
    taken = needed_files | folders_of(needed_files) | set(map(fold_case, manifest))
    for path in foreign:
        folded = fold_case(path)
        if folded in taken or needed_files & folders_of([folded]):
            return path
    return None


def _keep(folder: Path, reason: str) -> Outcome:
    logger.warning("%r is kept as it is: %s. Move it away to have the skill managed.", str(folder), reason)
    return "kept"


def _mode_differs(folder: Path, path: str, executable: frozenset[str]) -> bool:
    return os.name == "posix" and is_executable(folder / path) != (path in executable)


def _write(folder: Path, path: str, data: bytes, *, executable: bool = False) -> None:
    """By renaming, so that no reader sees half a file and nothing is written through a hard link."""
    draft = folder.with_name(f".warmprefix.{uuid.uuid4().hex}")
    try:
        draft.touch(0o777 if executable else 0o666, exist_ok=False)
        draft.write_bytes(data)
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        draft.replace(folder / path)
    finally:
        draft.unlink(missing_ok=True)
