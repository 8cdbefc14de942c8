"""Tool definitions in one canonical spelling and order."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pydantic import Field, JsonValue, ValidationError, field_validator

from ._errors import ConfigError, describe
from ._functions import ValidatedFunction
from ._model import Frozen, unstored_default
from ._schemas import MAPS_OF_SCHEMAS
from ._text import defuse, mend

MAX_SCHEMA_DEPTH = 100
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema", "parametersJsonSchema")


def _canonical(value: Any, depth: int = 0, parent: str = "") -> Any:
    if depth > MAX_SCHEMA_DEPTH:
        raise ConfigError(f"A tool schema nests deeper than {MAX_SCHEMA_DEPTH} levels. Flatten it with $defs.")
    if isinstance(value, str):
        return defuse(value)
    if isinstance(value, int | float | None):
        return value
    if isinstance(value, list | tuple):
        return [_canonical(item, depth + 1) for item in value]
    if not isinstance(value, Mapping):
        raise ConfigError(f"A tool schema holds a {type(value).__name__}. Use JSON values only.")

    # The order of properties steers generation, so it stays as written.
    keys = list(value) if parent == "properties" else sorted(value, key=str)
    canonical = {}
    for key in keys:
        keyword = "" if parent in MAPS_OF_SCHEMAS else key
        canonical[defuse(str(key))] = _canonical(value[key], depth + 1, keyword)
    return canonical


class Tool(Frozen):
    """A function that the model may call. Any name and schema will do: adapters respell what their API refuses."""

    name: str = Field(min_length=1)
    description: str = ""
    parameters: dict[str, Any] = {"properties": {}, "type": "object"}
    """Its JSON Schema, of at most 100 levels."""
    strict: bool | None = None
    """Asks the provider to enforce the schema, where it can."""
    function: Callable[..., Any] | None = Field(default=None, exclude=True, repr=False)
    """What `run_tool` calls, with the arguments as keywords. It is never saved."""
    defer: bool = unstored_default(False)
    """Keep it out of the prompt until the model finds it with the API's tool search, where there is one."""
    annotations: dict[str, JsonValue] = Field(default={}, exclude=True)
    """MCP's hints in their own spelling, such as `readOnlyHint`, for approvals. They are saved, and never sent."""
    recalls: bool = Field(default=False, exclude=True, repr=False)
    """It reads what has left the prompt, by a call's `wire_id` in its argument `id`. Its function is given a
    `toolkit.Step` before the keywords, placeholders name it, and a fork takes a copy of what it can read."""

    _mend = field_validator("annotations", mode="before")(mend)

    @field_validator("parameters")
    @classmethod
    def _canonical_schema(cls, schema: dict[str, Any]) -> Any:
        return _canonical({"type": "object", **schema})

    @field_validator("description", mode="before")
    @classmethod
    def _plain_description(cls, description: Any) -> Any:
        # It may come from somebody else's server.
        return defuse(description) if isinstance(description, str) else mend(description)

    def model_dump(self, **keywords: Any) -> dict[str, Any]:
        """Its definition, as a small adapter may send it: without `defer`."""
        return super(Tool, _undeferred(self)).model_dump(**keywords)

    def model_dump_json(self, **keywords: Any) -> str:
        """The same as JSON."""
        return super(Tool, _undeferred(self)).model_dump_json(**keywords)


def _undeferred(tool: Tool) -> Tool:
    return tool.model_copy(update={"defer": False}) if tool.defer else tool


def undeferred(tools: Iterable[Tool]) -> tuple[Tool, ...]:
    return tuple(map(_undeferred, tools))


ToolLike = Tool | Mapping[str, Any] | Callable[..., Any]


def as_tool(given: ToolLike) -> Tool:
    if isinstance(given, Tool):
        return given
    if isinstance(given, Mapping):
        return _from_dict(given)
    if callable(given):
        function = ValidatedFunction(given)
        return Tool(name=function.name, description=function.description, parameters=function.schema, function=function)
    raise ConfigError(f"A tool must be a function, a Tool or a dict with a name, not {type(given).__name__}.")


def _from_dict(given: Mapping[str, Any]) -> Tool:
    if given.get("type") not in (None, "function", "custom") or "format" in given:
        raise ConfigError(
            f"The tool of type {given.get('type')!r} is one provider's own. Pass it in options={{'tools': [...]}}."
        )
    spec = given.get("function") or given.get("toolSpec") or given
    if not isinstance(spec, Mapping):
        raise ConfigError("A tool's 'function' must be a dict with a name.")
    fields = {key: spec.get(key) for key in ("name", "description", "strict", "annotations")}
    fields["defer"] = spec.get("defer_loading", given.get("defer_loading"))
    fields["parameters"] = next((spec[key] for key in _SCHEMA_KEYS if spec.get(key) is not None), None)
    if "toolSpec" in given and isinstance(fields["parameters"], Mapping):
        fields["parameters"] = fields["parameters"].get("json")
    try:
        return Tool.model_validate({key: value for key, value in fields.items() if value is not None})
    except ValidationError as error:
        raise ConfigError(f"Fix the tool {spec.get('name')!r}: {describe(error)}.") from None


def tools_by_name(given: Iterable[ToolLike]) -> dict[str, Tool]:
    """Equal twins merge, unless they would run different functions."""
    tools: dict[str, Tool] = {}
    for tool in map(as_tool, given):
        first = tools.setdefault(tool.name, tool)
        if first is tool:
            continue
        functions = [written_function(twin) for twin in (first, tool) if twin.function]
        is_same = definition_of(first) == definition_of(tool) and first.annotations == tool.annotations
        if not is_same or functions[1:] not in ([], functions[:1]):
            raise ConfigError(f"Two different tools are named {tool.name!r}. Rename one of them.")
        if first.function is None:
            tools[tool.name] = first.model_copy(update={"function": tool.function})
    return tools


def written_function(tool: Tool) -> Any:
    return tool.function.function if isinstance(tool.function, ValidatedFunction) else tool.function


def definition_of(tool: Tool) -> Tool:
    """The part that the API is told."""
    if tool.function or tool.annotations or tool.recalls:
        return tool.model_copy(update={"function": None, "annotations": {}, "recalls": False})
    return tool


def canonical_tools(tools: Mapping[str, Tool], seen: Iterable[Tool]) -> tuple[Tool, ...]:
    """The definitions, sorted by name. One that equals a tool already `seen` keeps that one's bytes."""
    known = {tool.name: tool for tool in seen}
    definitions = []
    for name in sorted(tools):
        definition = definition_of(tools[name])
        definitions.append(known[name] if known.get(name) == definition else definition)
    return tuple(definitions)


class ToolChange(Frozen):
    """How the tools on offer change from one message on, while the list in the prefix stays as it is."""

    added: tuple[Tool, ...] = ()
    removed: tuple[str, ...] = ()
    restored: tuple[str, ...] = ()
