"""Responses' deferred tools, and the server's search for them."""

from .openai_common import gpt_version
from .prompt import canonical
from .records import Json
from .refusal import Refusal


def members(tool: Json) -> list[Json]:
    """The tools in a namespace. Any other tool is its own only member."""
    return list(tool["tools"]) if tool["type"] == "namespace" else [tool]


def deferred_members(tool: Json) -> list[Json]:
    return [member for member in members(tool) if member.get("defer_loading")]


def before_search(tool: Json) -> str:
    """What the model sees at first: a deferred tool's name and description, or only those of its namespace."""
    if tool["type"] == "namespace":
        shown = [member for member in members(tool) if not member.get("defer_loading")]
        return canonical(tool | {"tools": shown})
    if tool.get("defer_loading"):
        return canonical(tool, "parameters", "strict", "output_schema", "format")
    return canonical(tool)


class ToolSearch:
    """One request's deferred tools, in `tools` or added by an item."""

    def __init__(self, body: Json, items: list[Json]) -> None:
        self._items = items
        tools = list(body.get("tools") or ())
        for item in items:
            if item.get("type") == "additional_tools":  # That these can be deferred is not confirmed.
                tools += item["tools"]
        self._searches = [tool for tool in tools if tool["type"] == "tool_search"]
        self._is_hosted = any(search.get("execution") != "client" for search in self._searches)
        self._defers = any(map(deferred_members, tools))
        # By a deferred tool's name: its namespace, or itself, since a lone one is a namespace of its own name.
        named = [tool for tool in tools if "name" in tool]
        self._holders: dict[str, Json] = {member["name"]: tool for tool in named for member in deferred_members(tool)}
        self._loaded = {name for item in items for name in loaded_by(item)}

    def check_support(self, model: str) -> None:
        version = gpt_version(model)
        too_old = version < (5, 4) or (version == (5, 4) and "-nano" in model)
        if self._searches and too_old:
            raise Refusal(f"Tool 'tool_search' is not supported with {model}.", param="tools")
        if self._defers and not self._searches:
            message = "Invalid Value: 'tools.defer_loading'. Deferred tools require tools.tool_search."
            raise Refusal(message, param="tools.defer_loading")

    def check_strictly(self) -> None:
        if self._is_hosted and not self._defers:
            message = "Invalid Value: 'tools.tool_search'. tools.tool_search requires at least one deferred tool."
            raise Refusal(message, param="tools.tool_search")
        loaded: set[str] = set()
        for index, item in enumerate(self._items):
            loaded |= loaded_by(item)
            if item.get("type") != "function_call" or item.get("namespace"):
                continue
            if item["name"] in loaded and item["name"] in self._holders:
                raise Refusal(
                    f"Missing namespace for function_call '{item['name']}'. It does not exist in the default "
                    "namespace. Round-trip the model's function_call item with its namespace field included.",
                    param=f"input[{index}].namespace",
                )

    def namespace_of(self, name: str) -> str | None:
        holder = self._holders.get(name, {})
        namespace: str | None = holder.get("name")
        return namespace

    def items_before(self, called: list[str], call_id: str, output_id: str) -> list[Json]:
        """The server's search for those of the called tools that are not loaded yet, if there are any."""
        holders = [self._holders[name] for name in called if name in self._holders and name not in self._loaded]
        if not holders or not self._is_hosted:
            return []
        found = {holder["name"]: holder for holder in holders}
        shared = {"call_id": None, "execution": "server", "status": "completed"}
        return [
            {"type": "tool_search_call", "id": call_id, **shared, "arguments": {"paths": list(found)}},
            {"type": "tool_search_output", "id": output_id, **shared, "tools": list(found.values())},
        ]


def loaded_by(item: Json) -> set[str]:
    if item.get("type") != "tool_search_output":
        return set()
    return {member["name"] for tool in item["tools"] for member in members(tool) if "name" in member}
