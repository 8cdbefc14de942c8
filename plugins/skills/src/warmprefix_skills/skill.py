"""Reading a SKILL.md."""

import re
import textwrap
import unicodedata
from dataclasses import dataclass, field
from functools import lru_cache

from .errors import SkillError

SKILL_FILE = "SKILL.md"
MAX_TEXT_BYTES = 2**20
MAX_FIELD = 8_192
MAX_NAME = 128

_FRONT_MATTER = re.compile(r"\s*+---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_KEY = re.compile(r"""^["']?([A-Za-z][\w-]*+)["']?[ \t]*+[:：](?!//)""", re.MULTILINE)
_TOOL = re.compile(r"[^\s,(]+(?:\([^)]*\))?")


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    tools: tuple[str, ...]
    """The tools that it prefers, from `allowed-tools`."""
    body: str = field(repr=False)


def decode(data: bytes, label: str) -> str:
    if len(data) > MAX_TEXT_BYTES:
        raise SkillError(f"{label} is larger than {MAX_TEXT_BYTES // 2**20} MiB. Split it into smaller files.")
    try:
        return re.sub(r"\r\n?", "\n", data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise SkillError(f"{label} is not UTF-8 text. Save it as UTF-8.") from None


def parse_skill(data: bytes, label: str, default_name: str = "") -> Skill:
    text = decode(data, label)
    if not (front := _FRONT_MATTER.match(text)):
        raise SkillError(f"{label} has no front matter. Begin it with name: and description: between two --- lines.")
    entries = _entries(front[1], label)
    name = _yaml(entries["name"]) if entries.get("name") else default_name
    if not isinstance(name, str) or not 0 < len(name := normal_name(name)) <= MAX_NAME:
        raise SkillError(f"{label} needs a name of at most {MAX_NAME} characters. Write it as name: my-skill.")
    if not (description := _description(entries.get("description", ""))):
        raise SkillError(f"{label} has no description. Add a line description: that says when to use the skill.")
    tools = _yaml(entries.get("allowed-tools", ""))
    tools = _TOOL.findall(tools) if isinstance(tools, str) else tools
    if not isinstance(tools, list) or not all(isinstance(tool, str) for tool in tools):
        raise SkillError(f"{label} has unreadable allowed-tools. Write them as allowed-tools: Read, Grep.")
    return Skill(name, description, tuple(map(_one_line, tools)), text[front.end() :].lstrip("\n").rstrip())


def normal_name(name: str) -> str:
    """macOS spells accents in file names as two characters, and keyboards as one."""
    return unicodedata.normalize("NFC", _one_line(name))


def _entries(front: str, label: str) -> dict[str, str]:
    """Front matter is often not valid YAML as a whole, so each key that we use is read alone."""
    _, *pieces = _KEY.split(re.sub(r"(?m)^#.*", "", textwrap.dedent(front)))
    entries: dict[str, str] = {}
    for key, value in zip(map(str.lower, pieces[::2]), pieces[1::2], strict=True):
        if key in ("name", "description", "allowed-tools"):
            if key in entries or len(value) > MAX_FIELD:
                raise SkillError(f"{label} must give its {key} once, in at most {MAX_FIELD:,} characters.")
            entries[key] = value.rstrip()
    return entries


@lru_cache(maxsize=4096)  # Skills are read again at every turn, and PyYAML is slow.
def _yaml(value: str) -> object:
    """Strings and collections only, so that `name: 2048` is text. What is not YAML stands as written."""
    import yaml

    try:
        return yaml.load("value: " + value.lstrip(" \t"), yaml.BaseLoader)["value"]
    except yaml.YAMLError:
        return value
    except RecursionError:
        return {}


def _description(value: str) -> str:
    # Unquoted, it is prose: YAML would stop at a colon, and silently drop all that follows a " #".
    parsed = _yaml(value) if value.lstrip().startswith(("'", '"', "|", ">")) else value
    return _one_line(parsed if isinstance(parsed, str) else value)


def _one_line(text: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())
