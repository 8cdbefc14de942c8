"""The skills on offer, and the files of each."""

import logging
import os
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

from warmprefix.toolkit import on_reset

from ._bundles import MAX_FILES, Bundle
from ._errors import SkillError
from ._home import OwnSkills, SkillsFolder
from ._paths import LITTER, read_inside, walk
from ._skill import MAX_TEXT_BYTES, POLICY_FILE, SKILL_FILE, Skill, parse_skill

MAX_SKILLS = 2_000
MAX_FOLDER_DEPTH = 8
MAX_SEARCHED_FOLDERS = 10_000

logger = logging.getLogger("warmprefix")


@dataclass(frozen=True)
class Entry:
    """A skill, and where its files are."""

    skill: Skill
    source: Path | Bundle

    def attachments(self) -> list[str]:
        paths = self.source.files if isinstance(self.source, Bundle) else islice(walk(self.source), MAX_FILES)
        # Hidden files, such as .env, are not for the model.
        return sorted(path for path in paths if path != SKILL_FILE and not _is_hidden(path))

    def read(self, path: str) -> bytes:
        if isinstance(self.source, Bundle):
            return self.source.files[path]
        return read_inside(self.source, path, MAX_TEXT_BYTES)


@lru_cache(maxsize=4096)
def warn_left_out(reason: str) -> None:
    """Warn once, although the skills are read at every turn."""
    logger.warning("A skill is left out: %r", reason)


on_reset(warn_left_out.cache_clear)


def gather(bundles: Iterable[Bundle], folders: Iterable[SkillsFolder]) -> dict[str, Entry]:
    """By name, sorted. Of two with one name, the first wins."""
    entries = [Entry(bundle.skill, bundle) for bundle in bundles]
    for folder in folders:
        entries.extend(_read_skills(folder))
    by_name: dict[str, Entry] = {}
    for entry in entries:
        by_name.setdefault(entry.skill.name, entry)
    return dict(sorted(by_name.items()))


def _read_skills(searched: SkillsFolder) -> Iterator[Entry]:
    """One broken skill, perhaps a stranger's, must not stop every request."""
    folder_by_name: dict[str, Path] = {}
    own_skills = OwnSkills(searched)
    for folder in _find_skill_folders(searched.path):
        if own_skills.reached_unasked(folder):
            warn_left_out(f"{folder} links to the user's own skills. Name their folder in global_folders.")
            continue
        try:
            skill = _read_skill(folder)
        except SkillError as error:
            warn_left_out(str(error))
            continue
        first = folder_by_name.setdefault(skill.name, folder)
        if first == folder:
            yield Entry(skill, folder)
        elif not first.samefile(folder):
            warn_left_out(f"{folder} and {first} are both named {skill.name}. Rename one of them.")


def _read_skill(folder: Path) -> Skill:
    data = read_inside(folder, SKILL_FILE, MAX_TEXT_BYTES)
    policy = b""
    if os.path.isfile(folder / POLICY_FILE):  # noqa: PTH113 - Path.is_file raises where it may not look.
        policy = read_inside(folder, POLICY_FILE, MAX_TEXT_BYTES)
    return parse_skill(data, str(folder / SKILL_FILE), folder.name, policy)


def _find_skill_folders(root: Path) -> list[Path]:
    """`root` if it is a skill, or else those below it, shallowest first. What is inside a skill is its own."""
    if os.path.exists(root / SKILL_FILE):  # noqa: PTH110
        return [root]
    top_level = _subfolders(root)
    if len(top_level) > MAX_SKILLS:
        raise SkillError(f"{root} holds more than {MAX_SKILLS:,} folders. Name one that holds only skills.")

    found = []
    waiting = deque(top_level)
    categories = {os.path.realpath(root)}  # By real path, since links may form a circle.
    for _ in range(MAX_SEARCHED_FOLDERS):
        if not waiting:
            break
        folder = waiting.popleft()
        if _is_meant_as_skill(folder):
            found.append(folder)
        elif len(folder.relative_to(root).parts) == MAX_FOLDER_DEPTH:
            warn_left_out(f"{root} is searched only {MAX_FOLDER_DEPTH} folders deep. Move deeper skills up.")
        elif os.path.realpath(folder) not in categories:
            categories.add(os.path.realpath(folder))
            waiting.extend(_subfolders(folder))
    if waiting:
        warn_left_out(f"Only {MAX_SEARCHED_FOLDERS:,} folders of {root} are searched. Move out what is not a skill.")

    with_skills = {folder.relative_to(root).parts[0] for folder in found}
    for folder in top_level:
        if folder.name not in with_skills:
            warn_left_out(f"{folder / SKILL_FILE} is missing, and no skill is below {folder}. Add the file.")
    return found


def _is_meant_as_skill(folder: Path) -> bool:
    """Also with a misspelt or unreadable SKILL.md, so that reading it gives a warning."""
    spellings = (SKILL_FILE, "skill.md", "Skill.md", "SKILL.MD")
    return any(os.path.lexists(folder / name) for name in spellings)


def _subfolders(folder: Path) -> list[Path]:
    try:
        children = list(folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        warn_left_out(f"Cannot read {folder}: {error.strerror}. Check its permissions.")
        return []
    visible = [child for child in children if not _is_hidden(child.name) and child.name not in LITTER]
    return sorted(filter(os.path.isdir, visible))


def _is_hidden(path: str) -> bool:
    return any(part.startswith(".") for part in path.split("/"))
