"""The plugin object: which layers there are, and in what order."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from os import PathLike
from os.path import expanduser
from pathlib import Path

from warmprefix import ConfigError, Layer, RenderContext, hookimpl

from . import files, git
from .progress import progress_layers
from .texts import Texts, headed

PathArgument = str | PathLike[str]


@dataclass(frozen=True, kw_only=True, eq=False)
class StandardLayers:
    """Holds settings only, so one object can serve any number of conversations."""

    folder: PathArgument = "."
    """Resolved when a conversation is opened. The other paths are relative to it."""
    soul: PathArgument | Callable[[RenderContext], str | None] | None = None
    """Long-lived memory: a file, which need not exist yet, or a function."""
    global_rules: Sequence[PathArgument] = ("~/.codex/AGENTS.md", "~/.claude/CLAUDE.md")
    git_timeout: float = 2.0
    """Seconds for all of a turn's git calls together."""
    texts: Texts = field(default_factory=Texts, repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.global_rules, str | PathLike):
            raise ConfigError("global_rules is a list of files. Put the path in a list.")
        if not (isinstance(self.soul, str | PathLike | None) or callable(self.soul)):
            raise ConfigError("soul must be the path of a file, or a function of the render context.")
        if not isinstance(self.texts, Texts):
            raise ConfigError("texts must be a Texts. Write Texts(name=...) with the texts to replace.")
        if not isinstance(self.git_timeout, int | float) or not 0 < self.git_timeout <= 600:
            raise ConfigError("git_timeout must be a number of seconds above 0, and at most 600.")

    @hookimpl
    def register_layers(self) -> list[Layer]:
        texts, folder = self.texts, Path(self.folder).expanduser().resolve()
        if not folder.is_dir():
            raise ConfigError(f"There is no folder {folder}. Create it, or name another.")
        # Path.expanduser would raise in a container that has no home.
        everywhere = [folder / expanduser(file) for file in self.global_rules]  # noqa: PTH111
        identities = {"chat": texts.identity_chat, "task": texts.identity_task, "subagent": texts.identity_subagent}

        def global_rules(_: RenderContext) -> str:
            return self._rules(texts.global_rules, files.global_rules(everywhere))

        def project_rules(_: RenderContext) -> str:
            known = files.global_rules(everywhere)
            own = {text: name for text, name in files.project_rules(folder).items() if text not in known}
            return self._rules(texts.project_rules, own)

        return [
            Layer(id="identity", priority=100, render=lambda ctx: identities[ctx.mode], on_change="rebuild"),
            Layer(id="guardrail", priority=150, render=texts.guardrail, on_change="rebuild"),
            Layer(id="capabilities", priority=200, render=texts.capabilities),
            Layer(id="conventions", priority=300, render=texts.conventions),
            Layer(id="soul", priority=400, render=lambda ctx: self._soul(folder, ctx)),
            Layer(id="global_rules", priority=500, render=global_rules),
            Layer(id="project_rules", priority=500, render=project_rules),
            Layer(id="workspace", priority=800, render=lambda _: self._workspace(folder)),
            *progress_layers(texts),
        ]

    def _soul(self, folder: Path, context: RenderContext) -> str:
        if self.soul is None:
            return ""
        memory = self.soul(context) if callable(self.soul) else files.read(folder / Path(self.soul).expanduser())
        return headed(self.texts.soul, memory or "", "\n\n")

    def _rules(self, heading: str, found: Mapping[str, str]) -> str:
        parts = (f"{headed(self.texts.rules_file, name, ' ')}\n{text}" for text, name in found.items())
        return headed(heading, "\n\n".join(parts), "\n\n")

    def _workspace(self, folder: Path) -> str:
        texts = self.texts
        lines = [
            headed(texts.folder, " ".join(str(folder).splitlines()), " "),
            headed(texts.date, date.fromtimestamp(time.time()).isoformat(), " "),
        ]
        if status := git.status(folder, self.git_timeout):
            lines += [
                headed(texts.branch, status.branch or texts.detached, " "),
                # A flag and no count, or nearly every edit would cost a note.
                {True: texts.dirty, False: texts.clean, None: texts.status_unknown}[status.dirty],
                headed(texts.ahead, str(status.ahead or ""), " "),
                headed(texts.behind, str(status.behind or ""), " "),
            ]
        return "\n".join(filter(None, lines))
