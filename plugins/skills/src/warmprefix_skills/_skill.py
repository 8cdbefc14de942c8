"""Reading a SKILL.md."""

import re
import textwrap
import unicodedata
from dataclasses import dataclass, field
from functools import lru_cache

from warmprefix.toolkit import on_reset

from ._errors import SkillError

SKILL_FILE = "SKILL.md"
POLICY_FILE = "agents/openai.yaml"
"""Where a skill written for Codex says that it is for the user only."""
MAX_TEXT_BYTES = 2**20
MAX_FIELD = 8_192
MAX_NAME = 128

_FRONT_MATTER = re.compile(r"\s*+---[ \t]*\n(?P<fields>.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_COMMENT_LINE = re.compile(r"^#.*", re.MULTILINE)
_KEY = re.compile(r"""^["']?([A-Za-z][\w-]*+)["']?[ \t]*+[:：](?!//)""", re.MULTILINE)
_TOOL = re.compile(r"[^\s,(]+(?:\([^)]*\))?")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_NO_IMPLICIT_INVOCATION = re.compile(rb"""allow_implicit_invocation["']?\s*:\s*["']?(false|no|off)\b""", re.IGNORECASE)
_FALSE = ("", "false", "no", "off", "0", "null", "~")


@dataclass(frozen=True)
class Skill:
    """What a SKILL.md says. `name` and `description` are one line each.

    The file may have 1 MiB. A name may have 128 characters, and a description or `allowed-tools` 8,192.
    """

    name: str
    description: str
    tools: tuple[str, ...]
    """The tools that it prefers, from `allowed-tools`."""
    body: str = field(repr=False)
    """The instructions, with LF line endings."""
    user_only: bool = False
    """Whether only the user may start it. The model hears of such a skill only while it is active."""


def decode(data: bytes, label: str) -> str:
    """The text, with LF line endings and no BOM. `label` names the file in an error."""
    if len(data) > MAX_TEXT_BYTES:
        raise SkillError(f"{label} is larger than {MAX_TEXT_BYTES // 2**20} MiB. Split it into smaller files.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise SkillError(f"{label} is not UTF-8 text. Save it as UTF-8.") from None
    return re.sub(r"\r\n?", "\n", text)


def parse_skill(data: bytes, label: str, default_name: str, policy: bytes) -> Skill:
    """`policy` is the content of the skill's POLICY_FILE, or empty."""
    text = decode(data, label)
    front_matter = _FRONT_MATTER.match(text)
    if front_matter is None:
        raise SkillError(f"{label} has no front matter. Begin it with name: and description: between two --- lines.")
    fields = _split_fields(front_matter["fields"])

    def single(key: str) -> str:
        values = fields.get(key, [""])
        if len(values) > 1 or len(values[0]) > MAX_FIELD:
            raise SkillError(f"{label} must give its {key} once, in at most {MAX_FIELD:,} characters.")
        return values[0].rstrip()

    disabled = any(_is_set(value) for value in fields.get("disable-model-invocation", []))
    return Skill(
        name=_parse_name(single("name"), default_name, label),
        description=_parse_description(single("description"), label),
        tools=_parse_tools(single("allowed-tools"), label),
        body=text[front_matter.end() :].lstrip("\n").rstrip(),
        user_only=disabled or _forbids_model(policy),
    )


def normal_name(name: str) -> str:
    """macOS spells accents in file names as two characters, and keyboards as one."""
    return unicodedata.normalize("NFC", _one_line(name))


def _split_fields(front_matter: str) -> dict[str, list[str]]:
    """The unparsed values of each key. Front matter is often not valid YAML as a whole, so each is read alone."""
    uncommented = _COMMENT_LINE.sub("", textwrap.dedent(front_matter))
    _, *pieces = _KEY.split(uncommented)
    keys, values = pieces[::2], pieces[1::2]
    fields: dict[str, list[str]] = {}
    for key, value in zip(keys, values, strict=True):
        fields.setdefault(key.lower(), []).append(value)
    return fields


def _parse_name(written: str, default: str, label: str) -> str:
    parsed = _parse_value(written) if written else default
    name = normal_name(parsed) if isinstance(parsed, str) else ""
    if not 0 < len(name) <= MAX_NAME:
        raise SkillError(f"{label} needs a name of at most {MAX_NAME} characters. Write it as name: my-skill.")
    return name


def _parse_description(written: str, label: str) -> str:
    description = written
    # Unquoted, it is prose: YAML would stop at a colon, and silently drop all that follows a " #".
    if written.lstrip().startswith(("'", '"', "|", ">")):
        parsed = _parse_value(written)
        if isinstance(parsed, str):
            description = parsed
    description = _one_line(description)
    if not description:
        raise SkillError(f"{label} has no description. Add a line description: that says when to use the skill.")
    return description


def _parse_tools(written: str, label: str) -> tuple[str, ...]:
    tools = _parse_value(written)
    if isinstance(tools, str):
        tools = _TOOL.findall(tools)
    if not isinstance(tools, list) or not all(isinstance(tool, str) for tool in tools):
        raise SkillError(f"{label} has unreadable allowed-tools. Write them as allowed-tools: Read, Grep.")
    return tuple(map(_one_line, tools))


def _is_set(written: str) -> bool:
    """Anything but a clear no counts as yes, since the flag guards skills that deploy or delete."""
    value = _parse_value(written[:MAX_FIELD])
    return not isinstance(value, str) or value.strip().lower() not in _FALSE


def _forbids_model(policy: bytes) -> bool:
    """Only one ASCII key matters, so it holds even where the rest of the file is not valid YAML or UTF-8."""
    lines = policy.replace(b"\0", b"").splitlines()  # UTF-16 pads ASCII with NULs.
    uncommented = b"\n".join(line.partition(b"#")[0] for line in lines)
    return _NO_IMPLICIT_INVOCATION.search(uncommented) is not None


@lru_cache(maxsize=4096)  # Skills are read again at every turn, and PyYAML is slow.
def _parse_value(written: str) -> object:
    """Strings and collections only, so that `name: 2048` is text. What is not YAML stands as written."""
    import yaml

    try:
        document = yaml.load("value: " + written.lstrip(" \t"), yaml.BaseLoader)
    except yaml.YAMLError:
        return written
    except RecursionError:
        return {}
    return document["value"]


on_reset(_parse_value.cache_clear)


def _one_line(text: str) -> str:
    return " ".join(_CONTROL.sub(" ", text).split())
