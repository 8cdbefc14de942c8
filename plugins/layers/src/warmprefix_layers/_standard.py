"""The plugin object: which layers there are, and in what order."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import get_args

from warmprefix import ConfigError, Layer, OnChange, RenderContext, hookimpl

from . import _rules
from ._progress import Render, progress_renderers
from ._project import Project
from ._rules import PathArgument
from ._texts import Texts, headed, labelled
from ._workspace import describe_workspace

_PREFIX_PRIORITIES = {
    "identity": 100,
    "guardrail": 150,
    "capabilities": 200,
    "conventions": 300,
    "soul": 400,
    "global_rules": 500,
    "project_rules": 500,
}
_NOTE_PRIORITIES = {"workspace": 800, "task": 900, "plan": 900, "plan_mode": 900, "todo": 900, "retrieved": 900}
_PRIORITIES = _PREFIX_PRIORITIES | _NOTE_PRIORITIES
# A note has less authority than the system prompt, and these two need all of it.
_DEFAULT_ON_CHANGE: dict[str, OnChange] = {"identity": "rebuild", "guardrail": "rebuild"}


@dataclass(frozen=True, kw_only=True, eq=False)
class StandardLayers:
    """The plugin that gives an agent a whole prompt, from its identity to its todo list.

    It holds settings only, so one object can serve any number of conversations. A bad setting raises ConfigError.

    A project's rules may import 10 levels deep, with 4,000,000 characters and 2,000 `@` mentions in all. An import
    beyond that is left out with a warning, as is one that is not UTF-8 or is over 1 MiB. A mention that names no file
    is plain text, with a warning if it ends in `.md`.
    """

    folder: PathArgument = "."
    """The working folder, resolved when a conversation is opened. The other paths are relative to it.

    The project is the repository around it. It is this folder alone if there is none, if the repository ignores the
    folder, or if the repository is the whole home folder. A project's `AGENTS.md` and `CLAUDE.md` are read even if git
    ignores them. A `soul` or `global_rules` file inside it may link to an ignored file, but not to one outside.
    """
    soul: PathArgument | Callable[[RenderContext], str | None] | None = None
    """Long-lived memory: a file, which need not exist yet, or a function."""
    global_rules: Sequence[PathArgument] = ()
    """The user's rules for every project, such as `~/.claude/CLAUDE.md`. Those that exist are sent to the provider."""
    git_timeout: float = 2.0
    """Seconds for a turn's git status, and for each question about what git ignores.

    A late status gives only the branch. Where git is missing, fails or is late, its last answer on what it ignores is
    kept, so no rule is revoked. Until there is a first answer, an import is not followed and a subfolder is a project
    of its own, each with a warning. A folder with neither a repository nor a `.gitignore` needs no git.
    """
    texts: Texts = field(default_factory=Texts, repr=False)
    """The wording."""
    on_change: Mapping[str, OnChange] = field(default_factory=dict)
    """How a change reaches the model, by layer id, as in `Layer`. Other layers keep their default."""

    def __post_init__(self) -> None:
        if isinstance(self.global_rules, str | PathLike):
            raise ConfigError("global_rules is a list of files. Put the path in a list.")
        if not (isinstance(self.soul, str | PathLike | None) or callable(self.soul)):
            raise ConfigError("soul must be the path of a file, or a function of the render context.")
        if not isinstance(self.texts, Texts):
            raise ConfigError("texts must be a Texts. Write Texts(name=...) with the texts to replace.")
        if not isinstance(self.git_timeout, int | float) or not 0 < self.git_timeout <= 600:
            raise ConfigError("git_timeout must be a number of seconds above 0, and at most 600.")
        _check_on_change(self.on_change)

    @hookimpl
    def register_layers(self) -> list[Layer]:
        """Every standard layer, for `folder` as it resolves at this moment. Files are read when a layer renders."""
        folder = Path(self.folder).expanduser().resolve()
        if not folder.is_dir():
            raise ConfigError(f"There is no folder {folder}. Create it, or name another.")
        on_change = {**_DEFAULT_ON_CHANGE, **self.on_change}
        return [
            Layer(id=id, priority=_PRIORITIES[id], render=render, on_change=on_change.get(id, "note"))
            for id, render in self._renderers(folder).items()
        ]

    def _renderers(self, folder: Path) -> dict[str, str | Render]:
        texts = self.texts
        identities = {"chat": texts.identity_chat, "task": texts.identity_task, "subagent": texts.identity_subagent}

        def render_global_rules(_: RenderContext) -> str:
            project = Project(folder, self.git_timeout)
            return self._format_rules(texts.global_rules, _rules.global_rules(project, self.global_rules))

        def render_project_rules(_: RenderContext) -> str:
            project = Project(folder, self.git_timeout)
            if project.is_home and Path(self.folder) == Path():
                return ""  # There the files are the user's own rules, and a service often starts there.
            already_shown = {file.text for file in _rules.global_rules(project, self.global_rules)}
            own = [file for file in _rules.project_rules(project) if file.text not in already_shown]
            return self._format_rules(texts.project_rules, own)

        return {
            "identity": lambda context: identities[context.mode],
            "guardrail": texts.guardrail,
            "capabilities": texts.capabilities,
            "conventions": texts.conventions,
            "soul": lambda context: headed(texts.soul, self._read_soul(folder, context), gap="\n\n"),
            "global_rules": render_global_rules,
            "project_rules": render_project_rules,
            "workspace": lambda _: describe_workspace(Project(folder, self.git_timeout), texts, self.git_timeout),
            **progress_renderers(texts),
        }

    def _read_soul(self, folder: Path, context: RenderContext) -> str:
        if self.soul is None:
            return ""
        if callable(self.soul):
            return self.soul(context) or ""
        return _rules.read_named(Project(folder, self.git_timeout), self.soul)

    def _format_rules(self, heading: str, files: Iterable[_rules.RulesFile]) -> str:
        sections = [f"{labelled(self.texts.rules_file, file.name)}\n{file.text}" for file in files]
        return headed(heading, "\n\n".join(sections), gap="\n\n")


def _check_on_change(on_change: Mapping[str, OnChange]) -> None:
    if not isinstance(on_change, Mapping):
        raise ConfigError("on_change is a dict by layer id. Write on_change={'soul': 'rebuild'}.")
    for id, choice in on_change.items():
        if id not in _PRIORITIES:
            raise ConfigError(f"on_change names the unknown layer {id!r}. Use one of {', '.join(_PRIORITIES)}.")
        if choice not in get_args(OnChange):
            raise ConfigError(f"on_change has {choice!r} for {id!r}. Use one of {', '.join(get_args(OnChange))}.")
        if choice == "rebuild" and id not in _PREFIX_PRIORITIES:
            raise ConfigError(f"The layer {id!r} is not in the prefix, so it cannot rebuild it. Use note or restate.")
