"""The stable brief, and each run's prompt."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path

from warmprefix import Layer, hookimpl, quote

from .commands import Commands
from .errors import TaskError
from .files import write_section
from .kinds import MAX_TEXT, BaseTask, Chat, Comment, QuickCreate, RunContext, Scheduled, Task, WakeUp
from .texts import PLACEHOLDER, fill, merge_texts, tidy

_PLACES = ("issue", "channel", "transcript")


class Run:
    """One run's prompt. `Tasks.run` makes it."""

    def __init__(self, task: str, context: str, notice: str, resume_failed: bool) -> None:
        self._task, self._context, self._notice, self._lost = task, context, notice, resume_failed

    @property
    def prompt(self) -> str:
        """The task, the run's context and, if the resume failed, the continuity notice."""
        return _paragraphs([self._task, self._context, self._notice if self._lost else ""])

    def report_failed_resume(self) -> str:
        """Put the notice into `prompt`. Returns it for a session that has the old prompt, or "" if that had it."""
        known, self._lost = self._lost, True
        return "" if known else self._notice


class Tasks:
    """A platform's commands and wording. As a plugin, it puts the brief into the stable prefix."""

    def __init__(
        self, commands: Mapping[str, str], *, instructions: str = "", texts: Mapping[str, str] | None = None
    ) -> None:
        self._commands = Commands(commands)
        self._texts = merge_texts(texts or {})
        entries = ((self._text(name), "    " + self._commands.line(name, {})) for name in self._commands.listed())
        listing = _paragraphs(map(_paragraphs, entries))
        section = listing and self._text("commands", commands=listing)
        self._brief = _paragraphs([self._text("brief"), section, tidy(instructions)])

    @property
    def texts(self) -> Mapping[str, str]:
        return self._texts

    @property
    def brief(self) -> str:
        """What every run shares. No task or per-run value can reach it."""
        return self._brief

    @hookimpl
    def register_layers(self) -> list[Layer]:
        return [Layer(id="tasks.brief", priority=350, render=self._brief)]

    def write_brief(self, path: str | PathLike[str]) -> None:
        """Keep the brief as a section of a file such as AGENTS.md, and leave the rest of the file as it is."""
        write_section(Path(path), self._brief)

    def run(
        self,
        task: Task,
        *,
        authorised_by: str | None = None,
        apps: Sequence[str] = (),
        parent_issue: str | None = None,
        branch: str | None = None,
        body_file: str = ".task-body.md",
        resume_failed: bool = False,
    ) -> Run:
        if not isinstance(task, BaseTask):
            raise TaskError(f"Expected a task such as Assignment(issue=...), not {type(task).__name__}.")
        context = RunContext(
            authorised_by=authorised_by, apps=apps, parent_issue=parent_issue, branch=branch, body_file=body_file
        )
        ids = task.model_dump(include={*_PLACES, "thread"}, exclude_none=True) | {"file": context.body_file}
        given = context.model_dump(exclude={"body_file"})
        facts = "\n".join(filter(None, (self._text(key, value=_json(value)) for key, value in given.items() if value)))
        # Rendered now, so that a missing command shows before a resume ever fails.
        place = next((place for place in _PLACES if place in ids), "nowhere")
        notice = self._text("lost", where=self._text(f"lost_{place}", ids))
        body = _paragraphs(self._text(name, ids, file=_json(context.body_file), **more) for name, more in _parts(task))
        return Run(body, facts and self._text("context", facts=facts), notice, resume_failed)

    def _text(self, name: str, ids: Mapping[str, str] | None = None, **values: str) -> str:
        """A placeholder that has no value here names a command."""
        template = self._texts[name]
        commands = (slot for slot in PLACEHOLDER.findall(template) if slot not in values)
        return fill(template, values | {command: self._commands.line(command, ids or {}) for command in commands})


def _parts(task: Task) -> Iterator[tuple[str, dict[str, str]]]:
    """The names of a task's texts, each with its values."""
    if isinstance(task, WakeUp):
        yield task.kind, {"goal": _request(task.goal), "trigger": quote(task.trigger, source="trigger")}
    elif isinstance(task, Comment | Chat | Scheduled | QuickCreate):
        yield task.kind, {"text": _request(task.text)}
    else:
        yield task.kind, {}
    if isinstance(task, Scheduled):
        if task.issue:
            yield "scheduled_issue", {}
        if task.output_format:
            yield "output_format", {"output_format": _request(task.output_format)}
        yield "recipients" if task.recipients else "no_recipients", {"recipients": _json(task.recipients)}
    if isinstance(task, QuickCreate) and task.workspace is not None:
        if len(data := _json(task.workspace)) > MAX_TEXT:
            raise TaskError(f"The workspace is over {MAX_TEXT:,} characters of JSON. Pass only what places an issue.")
        yield "workspace", {"workspace": quote(data, source="workspace")}


def _request(text: str) -> str:
    """Words to act on, so not `quote`d as data. With each line marked, none can pass for a section of ours."""
    return "\n".join(f"> {line}" if line else ">" for line in text.split("\n"))


def _json(value: object) -> str:
    """One line, in which `quote` finds no tag to escape, so that it still parses to `value`."""
    text = json.dumps(value, ensure_ascii=False, sort_keys=True)
    return re.sub(r"[<\x85\u2028\u2029\ud800-\udfff]", lambda char: f"\\u{ord(char[0]):04x}", text)


def _paragraphs(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, parts))
