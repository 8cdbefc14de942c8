"""The skill list, the note on active skills, and the tool that loads one."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import Any, get_args

from warmprefix import Layer, OnChange, RenderContext, Tool, ToolCall, ToolError, ToolResult, hookimpl

from ._bundles import Bundle
from ._catalog import Entry, gather, warn_left_out
from ._errors import SkillError, UnreadableFileError
from ._home import SkillsFolder, absolute, is_home
from ._skill import SKILL_FILE, Skill, decode, normal_name
from ._texts import fill, merge_texts

DEFAULT_FOLDERS = (".agents/skills", ".claude/skills", ".agent_context/skills")
_LISTED_FILES = 100

Folder = str | PathLike[str]
ActiveNames = Callable[[RenderContext], Iterable[str]]

logger = logging.getLogger("warmprefix")


class Skills:
    """The plugin that lists skills in the prefix, and loads their instructions when the model asks.

    Folders are read again at each turn. Its only state is `active`, which its conversations share.

    A skills folder may hold 2,000 folders. The search below it goes 8 levels deep and through 10,000 folders, and
    warns of the rest. It passes over hidden folders and `node_modules`, and does not look inside a skill.

    Links to folders are followed, but not to the user's own skills unless you name their folder. Those are in
    `~/.*/skills`, `$XDG_CONFIG_HOME/*/skills`, `$CLAUDE_CONFIG_DIR/skills` and `$CODEX_HOME/skills`. A link in a
    default folder may not lead to or through anything in `~/.*` or those three variables' folders. A project that
    lies in such a place may link within itself.
    """

    def __init__(
        self,
        folders: Folder | Iterable[Folder] | None = None,
        *,
        global_folders: Folder | Iterable[Folder] = (),
        bundles: Iterable[Bundle] | None = None,
        linked: Iterable[Bundle] = (),
        active: Iterable[str] | ActiveNames = (),
        on_change: OnChange | Mapping[str, OnChange] = "note",
        offer_tool: bool = False,
        tool_name: str = "load_skill",
        texts: Mapping[str, str] | None = None,
    ) -> None:
        """With neither `folders` nor `bundles`, the default folders are read. A bad setting raises SkillError.

        `global_folders` hold the user's own skills, such as `~/.claude/skills`. They come last, and need not exist.
        `linked` are bundles that a person asked for. They are active and can be loaded, but stay out of the list,
        so the prefix is the same without them. `on_change` is that of the list's layer, or a dict by layer id.
        A configuration takes every setting but `bundles` and `linked`.

        With `offer_tool`, the plugin adds `tool` to its conversations, under `tool_name`. Without it, a list from the
        default folders also tells the model where the files are.

        `texts` replace wording. Each may use `{tool}`, and the placeholders of the text that it replaces.
        """
        self._bundles = tuple(bundles or ())
        self._linked = tuple(linked)
        self._uses_default_folders = folders is None and bundles is None
        if self._uses_default_folders:
            self._folders = _default_folders()
        else:
            self._folders = _existing_folders(folders)
        self._global_folders = _as_list(global_folders)
        self._folders += [SkillsFolder(absolute(folder)) for folder in self._global_folders]
        self._on_change = _on_change_by_layer(on_change)
        self._offer_tool = offer_tool
        self._tool_name = tool_name
        self._texts = merge_texts(texts or {})
        self.active = active

    @property
    def active(self) -> tuple[str, ...] | ActiveNames:
        """The names of the active skills, or a function of `ctx` that gives them. Assign to change it."""
        return self._active

    @active.setter
    def active(self, names: Iterable[str] | ActiveNames) -> None:
        self._active = names if callable(names) else _sorted_names(names)

    @property
    def texts(self) -> Mapping[str, str]:
        """The wording in use, by the names that `texts=` takes."""
        return MappingProxyType(self._texts)

    def available(self) -> list[Skill]:
        """The skills as they stand at this moment, sorted by name. Those for the user only are among them."""
        return [entry.skill for entry in self._entries().values()]

    @hookimpl
    def register_layers(self) -> list[Layer]:
        """The list, as the stable layer `skills` at priority 450, and the note `skills.active` at 950."""
        on_change = self._on_change
        return [
            Layer(id="skills", priority=450, render=self._render_list, on_change=on_change["skills"]),
            Layer(id="skills.active", priority=950, render=self._render_active, on_change=on_change["skills.active"]),
        ]

    @hookimpl
    def register_tools(self) -> list[Tool]:
        """`tool` with `offer_tool`, and otherwise none."""
        return [self.tool] if self._offer_tool else []

    @property
    def tool(self) -> Tool:
        """The tool that loads a skill, which `chat.run_tool` can run.

        Its schema names no skill, so it stays the same whichever come and go.

        It lists 100 of a skill's attachments, and can load 2,000. One from a folder may have 1 MiB. It serves no
        hidden file, and no link that leaves the skill. Where `active` is a function, it cannot tell which conversation
        calls, and so serves the attachments of a skill for the user only to any that names them.
        """
        properties = {
            "name": {"type": "string", "description": self._text("tool_name_argument")},
            "file": {"type": "string", "description": self._text("tool_file_argument")},
        }
        schema = {"properties": properties, "required": ["name"]}
        function = _ToolFunction(self.handle, self._tool_name)
        return Tool(name=self._tool_name, description=self._text("tool"), parameters=schema, function=function)

    def handle(self, call: ToolCall) -> ToolResult:
        """Answer a call to `tool`. A skill's instructions have `keep`, and the model's mistakes are error results."""
        if call.name != self._tool_name:
            raise SkillError(f"This call is for {call.name!r}. Pass only those for {self._tool_name!r}.")
        if call.error:
            return call.result(call.error, error=True)
        try:
            text, are_instructions = self._load(call.arguments.get("name"), call.arguments.get("file"))
        except ToolError as error:
            return call.result(str(error), error=True)
        return call.result(text, keep=are_instructions)

    def _load(self, name: object, file: object) -> tuple[str, bool]:
        file = file or SKILL_FILE
        if not isinstance(name, str) or not isinstance(file, str):
            raise ToolError(self._text("bad_call"))
        entries = self._entries()
        entry = entries.get(normal_name(name))
        if entry is None:
            offered = [known for known in entries if not entries[known].skill.user_only]
            raise ToolError(self._text("unknown_skill", names=", ".join(offered)))

        path = file.removeprefix("./") or SKILL_FILE
        attachments = entry.attachments()
        is_open = not entry.skill.user_only or entry.skill.name in self._active_names(context=None)
        # A call does not say which conversation made it. So where a function decides what is active, attachments
        # are served to a model that knows their paths, which it learns from the active skill's note.
        if path in attachments and (is_open or callable(self._active)):
            return self._read_attachment(entry, path), False
        if not is_open:
            raise ToolError(self._text("user_only"))
        if path != SKILL_FILE:
            raise ToolError(self._text("unknown_file", files=_list_files(attachments)))
        return self._instructions(entry), True

    def _read_attachment(self, entry: Entry, path: str) -> str:
        try:
            data = entry.read(path)
        except UnreadableFileError as error:
            # The whole error names the host's folders, which is for the log and not for the model.
            logger.warning("A skill's file was not loaded: %r", str(error))
            raise ToolError(self._text("unreadable_file", problem=f"{path} {error.reason}.")) from None
        try:
            return decode(data, path)
        except SkillError as error:
            raise ToolError(self._text("unreadable_file", problem=str(error))) from None

    def _instructions(self, entry: Entry) -> str:
        skill = entry.skill
        attachments = entry.attachments()
        parts = [self._text("loaded", name=skill.name, body=skill.body)]
        if skill.tools:
            parts.append(self._text("loaded_tools", tools=", ".join(skill.tools)))
        if attachments:
            parts.append(self._text("loaded_files", files=_list_files(attachments)))
        if attachments and isinstance(entry.source, Path):
            parts.append(self._text("loaded_folder", folder=str(entry.source)))
        return "\n\n".join(part for part in parts if part)

    def _render_list(self, _: RenderContext) -> str:
        skills = [entry.skill for entry in gather(self._bundles, self._folders).values()]
        offered = [skill for skill in skills if not skill.user_only]
        items = "\n".join(self._text("list_item", name=skill.name, description=skill.description) for skill in offered)
        if not items:
            return ""
        text = self._text("list", skills=items)
        if self._uses_default_folders and not self._offer_tool:
            # Under plugins=["skills"] there may be no tool, and the model has to read the files itself.
            folders = ", ".join([*DEFAULT_FOLDERS, *map(str, self._global_folders)])
            text += "\n\n" + self._text("without_tool", folders=folders)
        return text.strip()

    def _render_active(self, context: RenderContext) -> str:
        names = self._active_names(context)
        if not names:
            return ""
        entries = self._entries()
        items = []
        started_by_user = []
        for name in names:
            entry = entries.get(name)
            if entry is None:
                warn_left_out(f"{name} is active, but there is no such skill. Fix its name or add its folder.")
                continue
            items.append(self._active_item(entry.skill))
            if entry.skill.user_only:
                instructions = self._instructions(entry)
                started_by_user.append(self._text("active_user_only", name=name, instructions=instructions))
        if not items:
            return ""
        listing = self._text("active", skills="\n".join(items))
        return "\n\n".join([listing, *started_by_user])

    def _active_item(self, skill: Skill) -> str:
        tools = ", ".join(skill.tools)
        if tools:
            return self._text("active_item_with_tools", name=skill.name, tools=tools)
        return self._text("active_item", name=skill.name)

    def _active_names(self, context: RenderContext | None) -> tuple[str, ...]:
        """Without a context, only those that are active in every conversation."""
        names = [bundle.skill.name for bundle in self._linked]
        if not callable(self._active):
            names += self._active
        elif context is not None:
            names += _sorted_names(self._active(context))
        return _sorted_names(names)

    def _entries(self) -> dict[str, Entry]:
        return gather([*self._linked, *self._bundles], self._folders)

    def _text(self, key: str, /, **values: str) -> str:
        return fill(self._texts[key], {"tool": self._tool_name, **values})


@dataclass(frozen=True)
class _ToolFunction:
    """What `run_tool` calls. All are equal, so that tools compare by their definition, whichever skills they serve."""

    answer: Callable[[ToolCall], ToolResult] = field(compare=False)
    tool_name: str = field(compare=False)

    def __call__(self, /, **arguments: Any) -> ToolResult:
        return self.answer(ToolCall(id="", name=self.tool_name, arguments=arguments))  # The core fills in the id.


def _as_list(given: Folder | Iterable[Folder] | None) -> list[Folder]:
    if isinstance(given, str | PathLike):
        return [given]
    return list(given or ())


def _default_folders() -> list[SkillsFolder]:
    if is_home(Path.cwd()):
        return []  # There they hold the user's own skills, and a service often starts there.
    return [SkillsFolder(absolute(folder), project=Path.cwd()) for folder in DEFAULT_FOLDERS]


def _existing_folders(given: Folder | Iterable[Folder] | None) -> list[SkillsFolder]:
    folders = [absolute(folder) for folder in _as_list(given)]
    for folder in folders:
        if not folder.is_dir():
            raise SkillError(f"The skills folder {folder} does not exist. Create it, or fix the path.")
    return [SkillsFolder(folder) for folder in folders]


def _on_change_by_layer(given: OnChange | Mapping[str, OnChange]) -> dict[str, OnChange]:
    chosen: dict[str, OnChange] = {"skills": "note", "skills.active": "note"}
    if not isinstance(given, Mapping):
        given = {"skills": given}
    for id, choice in given.items():
        if id not in chosen:
            raise SkillError(f"on_change names the unknown layer {id!r}. Use skills or skills.active.")
        if choice not in get_args(OnChange):
            raise SkillError(f"on_change cannot be {choice!r}. Use one of {', '.join(get_args(OnChange))}.")
        chosen[id] = choice
    if chosen["skills.active"] == "rebuild":
        raise SkillError("The layer 'skills.active' is not in the prefix, so it cannot rebuild it. Use restate.")
    return chosen


def _sorted_names(names: Iterable[str]) -> tuple[str, ...]:
    if isinstance(names, str):
        names = [names]
    return tuple(sorted({normal_name(name) for name in names}))


def _list_files(paths: list[str]) -> str:
    lines = [f"- {path}" for path in paths[:_LISTED_FILES]]
    if len(paths) > _LISTED_FILES:
        lines.append("- ...")
    return "\n".join(lines)
