"""Claude's deferred tools, and the server's search for them."""

import re

from .claude import Claude
from .records import Json
from .refusal import Refusal

SEARCH_TYPE = "tool_search_tool_"


def is_search(tool: Json) -> bool:
    return (tool.get("type") or "").startswith(SEARCH_TYPE)


def check_tool(tool: Json, model: Claude, model_name: str, path: str) -> None:
    if is_search(tool):
        if not model.defers_tools:
            raise Refusal(f"'{model_name}' does not support tool types: {tool['type']}.")
        name = re.sub(r"_\d+$", "", tool["type"])
        if tool["name"] != name:
            raise Refusal(f"{path}.{tool['type']}.name: Input should be '{name}'")
    if not tool.get("defer_loading"):
        return
    if not model.defers_tools:
        raise Refusal(f"{path}.custom.defer_loading: Extra inputs are not permitted")
    if tool.get("cache_control"):
        raise Refusal(
            f"Tool '{tool.get('name')}' cannot have both defer_loading=true and cache_control set. "
            "Tools with defer_loading cannot use prompt caching."
        )


def references_in(block: Json) -> list[Json]:
    """The tools that a search's result names. One that failed has none."""
    if block["type"] != "tool_search_tool_result":
        return []
    return list(block["content"].get("tool_references") or ())


def search_blocks(search: str, names: list[str], call_id: str) -> list[Json]:
    """A call of the search tool, and its result, which finds these tools."""
    query = {"query": " ".join(names)}
    if search.endswith("regex"):
        query = {"pattern": "|".join(names)}
    references = [{"type": "tool_reference", "tool_name": name} for name in names]
    found = {"type": "tool_search_tool_search_result", "tool_references": references}
    return [
        {"type": "server_tool_use", "id": call_id, "name": search, "input": query},
        {"type": "tool_search_tool_result", "tool_use_id": call_id, "content": found},
    ]
