"""A skill with its attachments, checked and named by its hash."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import Self

from ._errors import SkillError
from ._paths import MAX_DEPTH, fold_case, folders_of, is_executable, is_safe, read_inside, walk
from ._skill import POLICY_FILE, SKILL_FILE, Skill, decode, parse_skill

MAX_FILES = 2_000
MAX_BUNDLE_BYTES = 64 * 2**20
HASH_PREFIX = "sha256-v1:"


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Bundle:
    """One skill's files, checked and immutable. Equal content has an equal `hash` on every machine."""

    skill: Skill
    files: Mapping[str, bytes]
    """By relative path, sorted."""
    executable: frozenset[str]
    """The paths that are installed as programs."""
    hash: str
    """What a `SkillRef` carries. It covers the skill's name and every path, content and mode.

    It is `sha256-v1:` and the SHA-256 hex of these UTF-8 lines, each ended by LF: the skill's name, then
    `DIGEST MODE PATH` for each file in code-point order of path. `DIGEST` is the file's SHA-256 hex, and `MODE` is `x`
    for an executable or else `-`. SKILL.md is stored and hashed with LF and no BOM; other files keep their bytes.
    """

    def __init__(self, files: Mapping[str, bytes | str], *, executable: Iterable[str] = (), name: str = "") -> None:
        """`files` are by relative path, and must hold a SKILL.md. `name` serves only if that gives none.

        Raises SkillError for an unreadable SKILL.md, or for more than 2,000 files or 64 MiB. So it does for a path
        that could leave the folder, has over 32 parts, or would collide or fail on Windows or macOS.
        """
        executable = frozenset(executable)
        _check_size(len(files), 0)
        _check_paths(files)
        missing = {SKILL_FILE, *executable}.difference(files)
        if missing:
            raise SkillError(f"The bundle has no {min(missing)!r}. Add it, with a path from the skill's own folder.")

        contents = {path: _as_bytes(path, files[path]) for path in sorted(files)}
        _check_size(len(contents), sum(map(len, contents.values())))
        label = f"{name or 'The bundle'}'s {SKILL_FILE}"
        # Without a BOM or CRLF, it hashes the same from any editor, and every CLI finds its front matter.
        contents[SKILL_FILE] = decode(contents[SKILL_FILE], label).encode()
        skill = parse_skill(contents[SKILL_FILE], label, name, policy=contents.get(POLICY_FILE, b""))

        # The class is frozen, so its attributes cannot be assigned.
        vars(self).update(
            skill=skill,
            files=MappingProxyType(contents),
            executable=executable,
            hash=_bundle_hash(skill.name, contents, executable),
        )

    @classmethod
    def from_folder(cls, folder: str | PathLike[str]) -> Self:
        """Read a skill's folder. No link may leave it.

        `.git`, `.venv`, `node_modules`, `__pycache__` and `.DS_Store` are left out.
        """
        root = Path(folder).expanduser().resolve()
        paths = list(islice(walk(root), MAX_FILES + 1))
        if SKILL_FILE not in paths:
            raise SkillError(f"{root} has no {SKILL_FILE}. Name the folder of one skill.")
        files = {}
        size = 0
        for path in paths:
            files[path] = read_inside(root, path, MAX_BUNDLE_BYTES - size)
            size += len(files[path])
            _check_size(len(paths), size)
        executable = [path for path in paths if is_executable(root / path)]
        return cls(files, executable=executable, name=root.name)

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[dict[str, bytes]]]:
        """For copy and pickle, which refuse the read-only view in `files`."""
        rebuild = partial(type(self), executable=self.executable, name=self.skill.name)
        return rebuild, (dict(self.files),)

    def __repr__(self) -> str:
        return f"<Bundle {self.skill.name!r} {self.hash}>"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _bundle_hash(name: str, files: Mapping[str, bytes], executable: frozenset[str]) -> str:
    """Users store these hashes. Another recipe needs another HASH_PREFIX."""
    listing = f"{name}\n"
    for path, data in files.items():
        mode = "x" if path in executable else "-"
        listing += f"{digest(data)} {mode} {path}\n"
    return HASH_PREFIX + digest(listing.encode(errors="surrogatepass"))


def _as_bytes(path: str, content: object) -> bytes:
    if isinstance(content, bytes):
        return content
    if isinstance(content, str):
        return content.encode(errors="replace")
    raise SkillError(f"The bundle's {path!r} is a {type(content).__name__}. Give bytes or text.")


def _check_size(count: int, size: int) -> None:
    if count > MAX_FILES or size > MAX_BUNDLE_BYTES:
        raise SkillError(
            f"A bundle holds at most {MAX_FILES:,} files and {MAX_BUNDLE_BYTES // 2**20} MiB. Leave some files out."
        )


def _check_paths(paths: Mapping[str, object]) -> None:
    for path in paths:
        if not is_safe(path):
            raise SkillError(
                f"The bundle's path {path!r:.200} is unsafe. Use a relative path of at most {MAX_DEPTH} parts "
                "joined by /, without .., .git or names that Windows refuses."
            )
    taken = folders_of(map(fold_case, paths))
    for path in paths:
        if fold_case(path) in taken:
            raise SkillError(f"The bundle's {path!r} is also a folder, or a file in another case. Rename one of them.")
        taken.add(fold_case(path))
