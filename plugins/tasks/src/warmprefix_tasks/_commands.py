"""The platform's commands, and filling them so that a value stays one argument."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from ._errors import TaskError
from ._texts import PLACEHOLDER, fill


@dataclass(frozen=True)
class _Signature:
    """The placeholders of one command."""

    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()


# A platform's CLI may know the run's issue, channel or transcript by itself. It cannot know a thread or a body.
_SIGNATURES = {
    "read_issue": _Signature(optional=("issue",)),
    "list_threads": _Signature(optional=("issue",)),
    "read_thread": _Signature(required=("thread",), optional=("issue",)),
    "post_comment": _Signature(required=("file",), optional=("issue",)),
    "reply": _Signature(required=("file", "thread"), optional=("issue",)),
    "create_issue": _Signature(required=("file",), optional=("title",)),
    "read_channel": _Signature(optional=("channel",)),
    "read_transcript": _Signature(optional=("transcript",)),
    "clean_up": _Signature(required=("file",)),
}
_POSTING = ("post_comment", "reply", "create_issue")
_FOR_THE_AGENT_TO_FILL = {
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
_ASSIGNMENT = re.compile(r"\w+=")
# Also finds {{issue}}, ${issue}, { issue } and $issue, which are not filled.
_MEANT_AS_PLACEHOLDER = re.compile(r"(?:\{\s*|\$)(\w+)")


class Commands:
    """Checked templates, by command name."""

    def __init__(self, templates: Mapping[str, str]) -> None:
        templates = {"clean_up": "rm -- {file}", **templates}
        self._words = {name: _parse(name, template) for name, template in templates.items()}

    def names(self) -> list[str]:
        """Those that the agent runs by themselves, in an order that does not depend on the configuration's."""
        return [name for name in _SIGNATURES if name in self._words and name != "clean_up"]

    def line(self, name: str, values: Mapping[str, str]) -> str:
        """The shell line. A placeholder without a value becomes a word in capitals, for the agent to fill."""
        if name not in self._words:
            raise TaskError(f"This task needs the command {name!r}. Add it to Tasks(commands=...).")
        values = {**_FOR_THE_AGENT_TO_FILL, **values}
        if values["file"].startswith("-"):
            values["file"] = "./" + values["file"]

        words: list[str] = []
        for word in self._words[name]:
            words.append(_fill_word(word, values, command=name, options_ended="--" in words))
        if name in _POSTING:
            words += ["&&", self.line("clean_up", values)]
        return " ".join(words)


def _fill_word(word: str, values: Mapping[str, str], *, command: str, options_ended: bool) -> str:
    placeholder = PLACEHOLDER.search(word)
    if placeholder is None:
        return word
    (unquoted,) = shlex.split(word)
    filled = fill(unquoted, values)
    if filled.startswith("-") and not unquoted.startswith("-") and not options_ended:
        name = placeholder["name"]
        raise TaskError(
            f"The {name} {filled!r} would be read as an option of the command {command!r}. "
            f"Write that command with --option={{{name}}}, or with -- before {{{name}}}."
        )
    quoted = shlex.quote(filled)
    if quoted.startswith("="):  # zsh would expand it to a program's path.
        return "\\" + quoted
    return quoted


def _parse(name: str, template: str) -> list[str]:
    """The template's shell words, as written."""
    if name not in _SIGNATURES:
        raise TaskError(f"Unknown command {name!r}. Use one of {', '.join(_SIGNATURES)}.")
    if not isinstance(template, str) or not _SIMPLE_COMMAND.fullmatch(template.strip()):
        raise TaskError(
            f"The command {name!r} must be one line with one command, its quotes closed. "
            "Move pipes, lists, substitutions and any redirection but ' < ' into a script."
        )
    _check_placeholders(name, template)

    words: list[str] = _TOKEN.findall(template)
    after_program = False
    for word in words:
        can_be_quoted = after_program and "$" not in word and not word.startswith("~")
        if PLACEHOLDER.search(word) and not can_be_quoted:
            raise TaskError(
                f"The command {name!r} cannot quote {word}. "
                "Put placeholders after the program's name, in arguments without $ or a leading ~."
            )
        if not _ASSIGNMENT.match(word):
            after_program = True
    return words


def _check_placeholders(name: str, template: str) -> None:
    signature = _SIGNATURES[name]
    allowed = {*signature.required, *signature.optional}
    advice = "It takes " + ", ".join(f"{{{placeholder}}}" for placeholder in sorted(allowed))
    used = set(PLACEHOLDER.findall(template))

    unknown = used - allowed
    if unknown:
        raise TaskError(f"The command {name!r} has the unknown placeholder {{{min(unknown)}}}. {advice}.")
    missing = set(signature.required) - used
    if not used - {"file"}:
        # A command with no id is in order, unless its id is only misspelt.
        misspelt = set(_MEANT_AS_PLACEHOLDER.findall(template)) - used - {"title"}
        missing |= misspelt & allowed
    if missing:
        raise TaskError(f"The command {name!r} lacks {{{min(missing)}}}. {advice}.")
