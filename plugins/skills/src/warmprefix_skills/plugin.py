"""The skill list, the note on active skills, and the tool that loads one."""

from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from os.path import expanduser
from pathlib import Path

from warmprefix import Layer, RenderContext, Tool, ToolCall, ToolResult, hookimpl

from .bundles import Bundle
from .catalog import Entry, gather, warn_once
from .errors import SkillError
from .skill import Skill, decode, normal_name
from .texts import fill, merge_texts

DEFAULT_FOLDERS = (".agents/skills", ".claude/skills", ".agent_context/skills", "~/.agents/skills", "~/.claude/skills")
_LISTED_FILES = 100

Folder = str | PathLike[str]


class Skills:
    """Skills from folders and bundles. Its only state is `active`, which its conversations share."""

    def __init__(
        self,
        folders: Folder | Iterable[Folder] | None = None,
        *,
        bundles: Iterable[Bundle] | None = None,
        active: Iterable[str] | Callable[[RenderContext], Iterable[str]] = (),
        tool_name: str = "load_skill",
        texts: Mapping[str, str] | None = None,
    ) -> None:
        """With neither `folders` nor `bundles`, the default folders are read."""
        self._bundles = tuple(bundles or ())
        named = [folders] if isinstance(folders, str | PathLike) else list(folders or ())
        self._folders = [_absolute(folder) for folder in named]
        for folder in self._folders:
            if not folder.is_dir():
                raise SkillError(f"The skills folder {folder} does not exist. Create it, or mend the path.")
        self._by_default = folders is None and bundles is None
        if self._by_default:
            self._folders = [_absolute(folder) for folder in DEFAULT_FOLDERS]
        self._tool_name = tool_name
        self._texts = merge_texts(texts or {})
        self.active = active

    @property
    def active(self) -> tuple[str, ...] | Callable[[RenderContext], Iterable[str]]:
        """The names of the active skills, or a function of `ctx` that gives them. Assign to change it."""
        return self._active

    @active.setter
    def active(self, names: Iterable[str] | Callable[[RenderContext], Iterable[str]]) -> None:
        self._active = names if callable(names) else _names(names)

    @property
    def texts(self) -> Mapping[str, str]:
        return self._texts

    def available(self) -> list[Skill]:
        """The skills as they stand now, sorted by name."""
        return [entry.skill for entry in self._entries().values()]

    @hookimpl
    def register_layers(self) -> list[Layer]:
        return [
            Layer(id="skills", priority=450, render=self._render_list),
            Layer(id="skills.active", priority=950, render=self._render_active),
        ]

    @property
    def tool(self) -> Tool:
        """Its schema names no skill, so it stays the same whichever skills come and go."""
        properties = {
            key: {"type": "string", "description": self._text(f"tool_{key}_argument")} for key in ("name", "file")
        }
        schema = {"properties": properties, "required": ["name"]}
        return Tool(name=self._tool_name, description=self._text("tool"), parameters=schema)

    def handle(self, call: ToolCall) -> ToolResult:
        """Answer a call to `tool`. The model's mistakes come back as error results."""
        if call.name != self._tool_name:
            raise SkillError(f"This call is for {call.name!r}. Pass only those for {self._tool_name!r}.")
        name, file = call.arguments.get("name"), call.arguments.get("file") or ""
        if call.error or not isinstance(name, str) or not isinstance(file, str):
            return call.result(call.error or self._text("bad_call"), error=True)
        entries = self._entries()
        if not (entry := entries.get(normal_name(name))):
            return call.result(self._text("unknown_skill", names=", ".join(entries)), error=True)
        file, attachments = file.removeprefix("./"), entry.attachments()
        listing = "\n".join(f"- {path}" for path in attachments[:_LISTED_FILES])
        listing += "\n- ..." if attachments[_LISTED_FILES:] else ""
        if file in ("", "SKILL.md"):
            return call.result(self._loaded(entry, listing))
        if file not in attachments:
            return call.result(self._text("unknown_file", files=listing), error=True)
        try:
            return call.result(decode(entry.read(file), file))
        except SkillError as error:
            return call.result(self._text("unreadable_file", problem=str(error)), error=True)

    def _entries(self) -> dict[str, Entry]:
        return gather(self._bundles, self._folders)

    def _text(self, text: str, /, **values: str) -> str:
        return fill(self._texts[text], {"tool": self._tool_name, **values})

    def _loaded(self, entry: Entry, listing: str) -> str:
        skill, on_disk = entry.skill, isinstance(entry.home, Path)
        parts = (
            self._text("loaded", name=skill.name, body=skill.body),
            self._text("loaded_tools", tools=", ".join(skill.tools)) if skill.tools else "",
            self._text("loaded_files", files=listing) if listing else "",
            self._text("loaded_folder", folder=str(entry.home)) if listing and on_disk else "",
        )
        return "\n\n".join(filter(None, parts))

    def _render_list(self, _: RenderContext) -> str:
        listing = "\n".join(self._text("list_item", name=s.name, description=s.description) for s in self.available())
        # A hook cannot add a tool, so under plugins=["skills"] the model may have to read the files itself.
        where = self._text("without_tool", folders=", ".join(DEFAULT_FOLDERS)) if self._by_default else ""
        return f"{self._text('list', skills=listing)}\n\n{where}".strip() if listing else ""

    def _render_active(self, context: RenderContext) -> str:
        names = _names(self._active(context)) if callable(self._active) else self._active
        entries, items = self._entries() if names else {}, []
        for name in names:
            if name in entries:
                tools = ", ".join(entries[name].skill.tools)
                items.append(self._text("active_item_with_tools" if tools else "active_item", name=name, tools=tools))
            else:
                warn_once(f"{name} is active, but there is no such skill. Mend its name or add its folder.")
        return self._text("active", skills="\n".join(items)) if items else ""


@hookimpl
def register_layers() -> list[Layer]:
    return Skills().register_layers()


def _absolute(folder: Folder) -> Path:
    return Path(expanduser(folder)).absolute()  # noqa: PTH111 - Path.expanduser raises where there is no home.


def _names(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(map(normal_name, [names] if isinstance(names, str) else names))))
