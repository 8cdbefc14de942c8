"""The stable brief, and each run's prompt."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from warmprefix import Config, Layer, hookimpl, quote
from warmprefix_skills import Bundle, BundleCache

from ._commands import Commands
from ._errors import TaskError
from ._files import write_section
from ._kinds import MAX_TEXT, BaseTask, Chat, Comment, QuickCreate, RunContext, Scheduled, Task, WakeUp
from ._run import Run
from ._skills import RunSkills, SkillLookup, permitted_links
from ._texts import PLACEHOLDER, fill, merge_texts, paragraphs, tidy

_PLACES_OF_THE_PAST = ("issue", "channel", "transcript")
_PROCEDURES = ("workflow_issue", "workflow_reply", "workflow_create")
_UNSAFE_IN_JSON = re.compile(r"[<\x85\u2028\u2029\ud800-\udfff]")


class _Settings(BaseModel):
    commands: dict[str, str]
    instructions: str = ""
    texts: dict[str, str] = {}


class Tasks:
    """A platform's commands and wording. As a plugin, it puts the brief into the stable prefix.

    It holds settings only, so one object can serve any number of runs and conversations.
    """

    def __init__(
        self,
        commands: Mapping[str, str],
        *,
        instructions: str = "",
        texts: Mapping[str, str] | None = None,
        skill_cache: BundleCache | None = None,
    ) -> None:
        """`commands` are shell templates by name. One that cannot be filled safely raises TaskError.

        A template is one command. It may use ` < {file}`, and `$VARIABLE` in arguments without placeholders. Leave out
        an optional id that your CLI knows by itself. A value that would be read as an option is refused: to allow ids
        that begin with a dash, write `--option={issue}` or `-- {issue}`. The agent fills in `{title}`.

        `instructions` end the brief, and `skill_cache` fetches the skills that tasks carry. `texts` replace wording.
        Each may use the placeholders of the text that it replaces, and "" leaves it out.
        """
        if not isinstance(skill_cache, BundleCache | None):
            raise TaskError("skill_cache must be a BundleCache. Write skill_cache=BundleCache(resolver).")
        self._commands = Commands(commands)
        self._texts = merge_texts(texts or {})
        self._skill_cache = skill_cache
        self._brief = paragraphs([self._text("brief"), self._command_list(), tidy(instructions)])

    @classmethod
    def from_config(cls, config: Config, *, skill_cache: BundleCache | None = None) -> Self:
        """With the `commands`, `instructions` and `texts` under `plugins.tasks` in a configuration.

        A missing or unknown key raises ConfigError, and a bad command or text TaskError.
        """
        settings = config.plugin_settings("tasks", _Settings)
        return cls(settings.commands, instructions=settings.instructions, texts=settings.texts, skill_cache=skill_cache)

    @property
    def texts(self) -> Mapping[str, str]:
        """The wording in use, by the names that `texts=` takes."""
        return self._texts

    @property
    def brief(self) -> str:
        """What every run shares. No task or per-run value can reach it."""
        return self._brief

    @hookimpl
    def register_layers(self) -> list[Layer]:
        """The brief, as the stable layer `tasks.brief` at priority 350."""
        return [Layer(id="tasks.brief", priority=350, render=self._brief)]

    def write_brief(self, path: str | PathLike[str]) -> None:
        """Keep the brief as a section of a file such as AGENTS.md, and leave the rest of the file as it is.

        The section lies between two HTML comments, and nothing is written if it has not changed. The file must be
        UTF-8, of at most 4 MiB. A link is followed only to a file with the same extension, in or below its folder.
        """
        write_section(Path(path), self._brief)

    def workflow_skill(self, name: str = "platform-workflow") -> Bundle:
        """The brief, and each procedure that the commands allow, as a skill. Equal settings give an equal hash."""
        sections = [self._brief]
        for procedure in _PROCEDURES:
            needed = PLACEHOLDER.findall(self._texts[procedure])
            if set(needed) <= set(self._commands.names()):
                sections.append(self._text(procedure))
        # A JSON string is also a YAML one.
        front_matter = f"name: {_json_line(name)}\ndescription: {_json_line(self._text('workflow_description'))}"
        return Bundle({"SKILL.md": f"---\n{front_matter}\n---\n\n{paragraphs(sections)}\n"})

    def run(
        self,
        task: Task,
        *,
        authorised_by: str | None = None,
        apps: Sequence[str] = (),
        parent_issue: str | None = None,
        branch: str | None = None,
        body_file: str | None = None,
        resume_failed: bool = False,
        permitted_skills: SkillLookup | None = None,
    ) -> Run:
        """The prompt and skills for one run of `task`. Raises TaskError for a bad value or a missing command.

        `authorised_by`, `apps`, `parent_issue` and `branch` follow the task in the prompt. Each value, and each id of
        a task, is one line of at most 1,000 characters. A task's text, or its workspace as JSON, may have 1,000,000.

        `body_file` is where the agent writes what it posts. The default is `.task-body-HASH.md`, with a hash of the
        task and those four values. Runs that are equal in all of these need a name each if they share a folder.

        `permitted_skills` gives the reference for the id in a `slash://skill/` link, or None to ignore the link.
        Linked skills are fetched here, to name them. The limits of `warmprefix_skills.linked_skills` apply. The prompt
        tells the agent to load its skills again, since a resumed session still holds their earlier instructions.
        """
        if not isinstance(task, BaseTask):
            raise TaskError(f"Expected a task such as Assignment(issue=...), not {type(task).__name__}.")
        context = RunContext(
            authorised_by=authorised_by, apps=apps, parent_issue=parent_issue, branch=branch, body_file=body_file
        )
        body_file = context.body_file or _body_file_of(task, context)
        ids = task.model_dump(include={*_PLACES_OF_THE_PAST, "thread"}, exclude_none=True)
        ids["file"] = body_file
        # Rendered at once, so that a missing command shows before a resume ever fails.
        notice = self._continuity_notice(ids)

        sections = []
        for name, values in _task_sections(task):
            sections.append(self._text(name, ids, file=_json_line(body_file), **values))
        skills = RunSkills(tuple(task.skills), permitted_links(task, permitted_skills), self._skill_cache)
        sections.append(self._skills_section(skills))
        return Run(paragraphs(sections), self._context_section(context), notice, resume_failed, skills)

    def _command_list(self) -> str:
        entries = []
        for name in self._commands.names():
            entries += [self._text(name), "    " + self._commands.line(name, {})]
        if not entries:
            return ""
        return self._text("commands", commands=paragraphs(entries))

    def _continuity_notice(self, ids: Mapping[str, str]) -> str:
        place = next((place for place in _PLACES_OF_THE_PAST if place in ids), "nowhere")
        return self._text("lost", where=self._text(f"lost_{place}", ids))

    def _skills_section(self, skills: RunSkills) -> str:
        if not skills.own and not skills.linked:
            return ""
        # A resumed session still holds the instructions that it loaded for an earlier task.
        parts = [self._text("skills")]
        if skills.linked:
            parts.append(self._text("linked_skills", names=_json_line(skills.linked_names())))
        return paragraphs(parts)

    def _context_section(self, context: RunContext) -> str:
        values = context.model_dump(exclude={"body_file"})
        lines = [self._text(name, value=_json_line(value)) for name, value in values.items() if value]
        facts = "\n".join(line for line in lines if line)
        if not facts:
            return ""
        return self._text("context", facts=facts)

    def _text(self, name: str, ids: Mapping[str, str] | None = None, **values: str) -> str:
        """A placeholder that has no value here names a command, which is filled with `ids`."""
        template = self._texts[name]
        for placeholder in PLACEHOLDER.findall(template):
            if placeholder not in values:
                values[placeholder] = self._commands.line(placeholder, ids or {})
        return fill(template, values)


def _body_file_of(task: Task, context: RunContext) -> str:
    """With one name for all, runs that share a folder would post each other's answers."""
    fields = json.dumps(task.model_dump(exclude_defaults=True), default=str)
    values = json.dumps([context.authorised_by, context.apps, context.parent_issue, context.branch])
    digest = hashlib.sha256(f"{task.kind} {fields} {values}".encode()).hexdigest()
    return f".task-body-{digest[:10]}.md"


def _task_sections(task: Task) -> Iterator[tuple[str, dict[str, str]]]:
    """The names of a task's texts, each with its values."""
    if isinstance(task, WakeUp):
        yield task.kind, {"goal": _block_quote(task.goal), "trigger": quote(task.trigger, source="trigger")}
    elif isinstance(task, Comment | Chat | Scheduled | QuickCreate):
        yield task.kind, {"text": _block_quote(task.text)}
    else:
        yield task.kind, {}

    if isinstance(task, Scheduled):
        if task.issue:
            yield "scheduled_issue", {}
        if task.output_format:
            yield "output_format", {"output_format": _block_quote(task.output_format)}
        if task.recipients:
            yield "recipients", {"recipients": _json_line(task.recipients)}
        else:
            yield "no_recipients", {}

    if isinstance(task, QuickCreate) and task.workspace is not None:
        workspace = _json_line(task.workspace)
        if len(workspace) > MAX_TEXT:
            raise TaskError(f"The workspace is over {MAX_TEXT:,} characters of JSON. Pass only what places an issue.")
        yield "workspace", {"workspace": quote(workspace, source="workspace")}


def _block_quote(text: str) -> str:
    """Words to act on, so not `quote`d as data. With each line marked, none can pass for a section of ours."""
    return "\n".join(f"> {line}" if line else ">" for line in text.split("\n"))


def _json_line(value: object) -> str:
    """One line, in which `quote` finds no tag to escape, so that it still parses to `value`."""
    text = json.dumps(value, ensure_ascii=False, sort_keys=True)
    return _UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match.group()):04x}", text)
