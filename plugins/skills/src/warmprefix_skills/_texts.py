"""Every sentence that the model reads."""

import re
from collections.abc import Mapping

from ._errors import SkillError

_PLACEHOLDER = re.compile(r"(?<![{$])\{(\w+)\}")

DEFAULTS = {
    "list": """\
# Skills

A skill holds instructions for one kind of work. When a description below fits the task, load that skill with the \
{tool} tool before you start, and follow it.

{skills}""",
    "list_item": "- {name}: {description}",
    "without_tool": "If you have no {tool} tool, read the skill's SKILL.md, in its folder under {folders}.",
    "active": "These skills are active. Follow them, and load any whose instructions you do not have:\n{skills}",
    "active_item": "- {name}",
    "active_item_with_tools": "- {name} (prefer these tools, where you have them: {tools})",
    "active_user_only": "The user started the skill {name}. Its instructions follow.\n\n{instructions}",
    "tool": "Load the instructions of a listed skill, or one of its files.",
    "tool_name_argument": "The skill's name, as listed.",
    "tool_file_argument": "A file that the skill's instructions list. Leave it out to get the instructions.",
    "loaded": "# Skill: {name}\n\n{body}",
    "loaded_tools": "Prefer these tools, where you have them: {tools}",
    "loaded_files": "This skill's files, which {tool} can also load:\n{files}",
    "loaded_folder": "They are in {folder}",
    "bad_call": "Give the skill's name, and optionally a file, as strings.",
    "unknown_skill": "There is no skill of that name. The skills are: {names}",
    "user_only": "Only the user can start that skill. If they have, its instructions are in a note.",
    "unknown_file": "The skill has no such file. Its files are:\n{files}",
    "unreadable_file": "That file cannot be loaded as text: {problem}",
}


def fill(template: str, values: Mapping[str, str]) -> str:
    """One pass, so that braces in a value stay as they are."""
    return _PLACEHOLDER.sub(lambda placeholder: values[placeholder[1]], template)


def merge_texts(own: Mapping[str, str]) -> dict[str, str]:
    """The defaults with the user's replacements, which may use only the placeholders of what they replace."""
    texts = dict(DEFAULTS)
    for name, text in own.items():
        if name not in texts or not isinstance(text, str):
            raise SkillError(f"Cannot replace the text {name!r}. Give a string for one of {', '.join(texts)}.")
        allowed = sorted({"tool", *_PLACEHOLDER.findall(texts[name])})
        for placeholder in _PLACEHOLDER.findall(text):
            if placeholder not in allowed:
                raise SkillError(f"The text {name!r} has no placeholder {{{placeholder}}}. Use {', '.join(allowed)}.")
        texts[name] = text.removeprefix("\ufeff").replace("\r\n", "\n").strip("\n")
    return texts
