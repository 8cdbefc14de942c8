"""A skill with its attachments, checked and named by its hash."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import Self

from .errors import SkillError
from .paths import MAX_DEPTH, fold, folders_of, is_safe, read_inside, walk
from .skill import SKILL_FILE, Skill, decode, parse_skill

MAX_FILES = 2_000
MAX_BUNDLE_BYTES = 64 * 2**20
HASH_PREFIX = "sha256-v1:"


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Bundle:
    """Files by relative path, SKILL.md among them. `name` serves only if SKILL.md gives none."""

    skill: Skill
    files: Mapping[str, bytes]
    executable: frozenset[str]
    hash: str

    def __init__(self, files: Mapping[str, bytes | str], *, executable: Iterable[str] = (), name: str = "") -> None:
        executable, label = frozenset(executable), f"{name or 'The bundle'}'s {SKILL_FILE}"
        _check_size(len(files), 0)
        _check_paths(files)
        if missing := {SKILL_FILE, *executable}.difference(files):
            raise SkillError(f"The bundle has no {min(missing)!r}. Add it, with a path from the skill's own folder.")
        own = {path: _as_bytes(path, files[path]) for path in sorted(files)}
        _check_size(len(own), sum(map(len, own.values())))
        # Without a BOM or CRLF, it hashes the same from any editor, and every CLI finds its front matter.
        own[SKILL_FILE] = decode(own[SKILL_FILE], label).encode()
        skill = parse_skill(own[SKILL_FILE], label, name)
        lines = (f"{digest(data)} {'x' if path in executable else '-'} {path}\n" for path, data in own.items())
        hash = HASH_PREFIX + digest(f"{skill.name}\n{''.join(lines)}".encode(errors="surrogatepass"))
        vars(self).update(skill=skill, files=MappingProxyType(own), executable=executable, hash=hash)

    @classmethod
    def from_folder(cls, folder: str | PathLike[str]) -> Self:
        """Read a skill's folder, without version control, dependency and cache folders."""
        root = Path(folder).expanduser().resolve()
        paths = list(islice(walk(root), MAX_FILES + 1))
        if SKILL_FILE not in paths:
            raise SkillError(f"{root} has no {SKILL_FILE}. Name the folder of one skill.")
        files, size = {}, 0
        for path in paths:
            files[path] = read_inside(root, path, MAX_BUNDLE_BYTES - size)
            _check_size(len(paths), size := size + len(files[path]))
        return cls(files, executable=(path for path in paths if (root / path).stat().st_mode & 0o100), name=root.name)

    def __repr__(self) -> str:
        return f"<Bundle {self.skill.name!r} {self.hash}>"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _as_bytes(path: str, content: object) -> bytes:
    if not isinstance(content, bytes | str):
        raise SkillError(f"The bundle's {path!r} is a {type(content).__name__}. Give bytes or text.")
    return content.encode(errors="replace") if isinstance(content, str) else content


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
    taken = folders_of(map(fold, paths))
    for path in paths:
        if fold(path) in taken:
            raise SkillError(f"The bundle's {path!r} is also a folder, or a file in another case. Rename one of them.")
        taken.add(fold(path))
