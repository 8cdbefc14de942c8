"""System messages in mid-conversation. They change tools, effort or instructions, and leave the prefix as it is."""

from ._blocks import Json
from ._server_tools import leaves_server_tool_running

_TOOL_CHANGES_BETA = "mid-conversation-tool-changes-2026-07-01"
_INLINE_TOOLS_BETA = "inline-tools-2026-09-15"
_EFFORT_BETA = "mid-conversation-output-config-2026-07-01"


def place_system_messages(groups: list[list[Json]]) -> list[list[Json]]:
    """Move each system message to the next place where one may stand.

    That is after a user turn, last or before a reply, and not while a server tool runs. A group is one wire message,
    and then its system message if it has one.
    """
    placed: list[list[Json]] = []
    waiting: list[Json] = []
    last_reply: list[Json] = []
    for position, group in enumerate(groups):
        message = group[0]
        if message["role"] == "assistant":
            last_reply = message["content"]
        waiting += group[1:]
        if waiting and _ends_user_turn(groups, position) and not leaves_server_tool_running(last_reply):
            placed.append([message, _merged(waiting)])
            waiting = []
        else:
            placed.append([message])
    return placed


def _ends_user_turn(groups: list[list[Json]], position: int) -> bool:
    roles = [group[0]["role"] for group in groups[position : position + 2]]
    return roles in (["user"], ["user", "assistant"])


def _merged(system_messages: list[Json]) -> Json:
    if len(system_messages) == 1:
        return system_messages[0]  # The same object, so that it is not hashed again.
    latest_fields = {name: value for message in system_messages for name, value in message.items()}
    return latest_fields | {"content": [block for message in system_messages for block in message["content"]]}


def betas_for(groups: list[list[Json]]) -> list[str]:
    """The betas that these groups' system messages need."""
    messages = [message for group in groups for message in group[1:]]
    tools = [block["tool"] for message in messages for block in message["content"] if "tool" in block]
    needs = {
        _TOOL_CHANGES_BETA: bool(tools),
        _INLINE_TOOLS_BETA: any(tool["type"] == "tool_definition" for tool in tools),
        _EFFORT_BETA: any("output_config" in message for message in messages),
    }
    return [beta for beta, is_needed in needs.items() if is_needed]
