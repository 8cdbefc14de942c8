"""The platform's commands, and filling them so that a value stays one argument."""

import re
import shlex
from collections.abc import Mapping

from .errors import TaskError
from .texts import PLACEHOLDER, fill

# Each command's required placeholders, then its optional ones.
_PLACEHOLDERS = {
    "read_issue": ({"issue"}, set()),
    "list_threads": ({"issue"}, set()),
    "read_thread": ({"thread"}, {"issue"}),
    "post_comment": ({"issue", "file"}, set()),
    "reply": ({"thread", "file"}, {"issue"}),
    "create_issue": ({"file"}, {"title"}),
    "read_channel": ({"channel"}, set()),
    "read_transcript": ({"transcript"}, set()),
    "clean_up": ({"file"}, set[str]()),
}
_POSTING = ("post_comment", "reply", "create_issue")
_BLANKS = {
    "issue": "ISSUE_ID",
    "thread": "THREAD_ID",
    "channel": "CHANNEL_ID",
    "transcript": "TRANSCRIPT_ID",
    "title": "TITLE",
    "file": "BODY_FILE",
}

# A shell word without operators or substitutions: `;` or `|` would hide a failed post from `&&`.
_WORD = r"""(?!#)(?:[^\s'"\\;&|<>()`]|\\.|'[^'\n]*'|"(?:[^"\\`$\n]|\\.|\$(?!\())*")++"""
_TOKEN = re.compile(f"<|{_WORD}")
_SIMPLE_COMMAND = re.compile(rf"{_WORD}(?:[ \t]+(?:<[ \t]*)?{_WORD})*")


class Commands:
    def __init__(self, templates: Mapping[str, str]) -> None:
        given = {"clean_up": "rm -- {file}", **templates}
        self._words = {name: _parse(name, template) for name, template in given.items()}

    def listed(self) -> list[str]:
        """The names for the brief, in an order that does not depend on the configuration's."""
        return [name for name in _PLACEHOLDERS if name in self._words and name != "clean_up"]

    def line(self, name: str, values: Mapping[str, str]) -> str:
        """The shell line. A placeholder without a value becomes a word in capitals, for the agent to fill."""
        if name not in self._words:
            raise TaskError(f"This task needs the command {name!r}. Add it to Tasks(commands=...).")
        values = {**_BLANKS, **values}
        if values["file"].startswith("-"):
            values["file"] = "./" + values["file"]
        line: list[str] = []
        for word in self._words[name]:
            if slot := PLACEHOLDER.search(word):
                (bare,) = shlex.split(word)
                filled = fill(bare, values)
                if filled.startswith("-") and not bare.startswith("-") and "--" not in line:
                    raise TaskError(
                        f"The {slot[1]} {filled!r} would be read as an option of the command {name!r}. "
                        f"Write that command with --option={slot[0]}, or with -- before {slot[0]}."
                    )
                word = re.sub("^=", r"\\=", shlex.quote(filled))  # zsh expands a leading =.
            line.append(word)
        if name in _POSTING:
            line += ["&&", self.line("clean_up", values)]
        return " ".join(line)


def _parse(name: str, template: str) -> list[str]:
    if name not in _PLACEHOLDERS:
        raise TaskError(f"Unknown command {name!r}. Use one of {', '.join(_PLACEHOLDERS)}.")
    if not isinstance(template, str) or not _SIMPLE_COMMAND.fullmatch(template.strip()):
        raise TaskError(
            f"The command {name!r} must be one line with one command, its quotes closed. "
            "Move pipes, lists, substitutions and any redirection but ' < ' into a script."
        )
    required, optional = _PLACEHOLDERS[name]
    used = set(PLACEHOLDER.findall(template))
    for problem, names in (("has the unknown placeholder", used - required - optional), ("lacks", required - used)):
        if names:
            known = ", ".join(f"{{{each}}}" for each in sorted(required | optional))
            raise TaskError(f"The command {name!r} {problem} {{{min(names)}}}. It takes {known}.")
    words: list[str] = _TOKEN.findall(template)
    program = next((n for n, word in enumerate(words) if not re.match(r"\w+=", word)), len(words))
    for n, word in enumerate(words):
        if PLACEHOLDER.search(word) and (n <= program or "$" in word or word.startswith("~")):
            raise TaskError(
                f"The command {name!r} cannot quote {word}. "
                "Put placeholders after the program's name, in arguments without $ or a leading ~."
            )
    return words
