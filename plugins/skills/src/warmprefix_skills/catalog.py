"""The skills on offer, and the files of each."""

import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

from .bundles import MAX_FILES, Bundle
from .errors import SkillError
from .paths import read_inside, walk
from .skill import MAX_TEXT_BYTES, SKILL_FILE, Skill, parse_skill

MAX_SKILLS = 2_000


@dataclass(frozen=True)
class Entry:
    skill: Skill
    home: Path | Bundle

    def attachments(self) -> list[str]:
        paths = self.home.files if isinstance(self.home, Bundle) else islice(walk(self.home), MAX_FILES)
        # Hidden files, such as .env, are not for the model.
        return sorted(path for path in paths if path != SKILL_FILE and "/." not in "/" + path)

    def read(self, path: str) -> bytes:
        return self.home.files[path] if isinstance(self.home, Bundle) else read_inside(self.home, path, MAX_TEXT_BYTES)


@lru_cache(maxsize=MAX_SKILLS)
def warn_once(message: str) -> None:
    """Layers are rendered again and again."""
    logging.getLogger("warmprefix").warning("A skill is left out: %r", message)


def gather(bundles: Iterable[Bundle], folders: Iterable[Path]) -> dict[str, Entry]:
    """By name, sorted. Of two with one name, the first wins."""
    found: dict[str, Entry] = {}
    for entry in (*(Entry(bundle.skill, bundle) for bundle in bundles), *(e for f in folders for e in _scan(f))):
        found.setdefault(entry.skill.name, entry)
    return dict(sorted(found.items()))


def _scan(folder: Path) -> Iterator[Entry]:
    """One broken skill, perhaps a stranger's, must not stop every request."""
    try:
        homes = [folder] if (folder / SKILL_FILE).exists() else sorted(filter(os.path.isdir, folder.glob("[!.]*")))
    except OSError as error:
        return warn_once(f"Cannot read {folder}: {error.strerror}. Check its permissions.")
    if len(homes) > MAX_SKILLS:
        raise SkillError(f"{folder} holds more than {MAX_SKILLS:,} folders. Name one that holds only skills.")
    first: dict[str, Path] = {}
    for home in homes:
        try:
            skill = parse_skill(read_inside(home, SKILL_FILE, MAX_TEXT_BYTES), str(home / SKILL_FILE), home.name)
            if first.setdefault(skill.name, home) != home:
                raise SkillError(f"{home} and {first[skill.name]} are both named {skill.name}. Rename one of them.")
            yield Entry(skill, home)
        except SkillError as error:
            warn_once(str(error))
