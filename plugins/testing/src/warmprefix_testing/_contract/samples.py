"""What the contract suite sends. Each piece of text is unique, so that it can be looked for in any protocol."""

from typing import Any

from warmprefix import File, Layer, Message, Text, Tool, ToolCall, ToolResult

from .._emulator import Turn

# Above every provider's minimum.
RULES = "stable-system-text " + "Keep to the rules. " * 1400 + "end-of-system-text"
LAYERS = [
    Layer(id="rules", render=RULES),
    Layer(id="brief", role="user", render="stable-user-text"),
    Layer(id="progress", priority=900, render=lambda context: f"note-of-turn-{context.turn}"),
]
TOOL = Tool(name="look_up", description="tool-description", parameters={"properties": {"term": {"type": "string"}}})
CALLS = [("look_up", {"term": "café 缓存"}), ("look_up", {"term": "second-argument"})]

DETAILED_TOOL = Tool(
    name="other_tool",
    description="other-description",
    parameters={
        "properties": {
            "outer_property": {
                "type": "object",
                "description": "property-description",
                "properties": {"inner_property": {"type": "string", "enum": ["enum-value"]}},
            }
        }
    },
)
DETAILS = ["other_tool", "other-description", "outer_property", "property-description", "inner_property", "enum-value"]

# Their base64 has letters and digits alone, so it reads the same in the URL-safe alphabet.
PICTURES = [File(media_type="image/png", data=b"\x89PNG\r\n\x1a\n\0" + word * 4) for word in (b"one", b"two")]

BAD_REPLIES = {
    "an empty reply": Turn(),
    "a reply of whitespace": Turn(" \n"),
    "a reply cut off while thinking": Turn(thinking="A thought", cut=True),
}
BAD_CALLS = {
    "a call without a name": Turn(tool_calls=[("", {})]),
    "a call with an odd name": Turn(tool_calls=[("functions.look up/" * 20, {})]),
    "a call with an odd id": Turn(tool_calls=[("look_up", {}, "functions.look_up:0|" * 5)]),
    "a call cut off in its arguments": Turn(tool_calls=[("look_up", '{"term": "ca')], cut=True),
}


def say(role: Any, *texts: str) -> Message:
    return Message(role=role, parts=tuple(Text(text=text) for text in texts))


def tool_step(
    *, remark: str = "a", name: str = "look_up", results: tuple[str, ...] = ("a",), error: bool = False
) -> tuple[Message, ...]:
    """A question, a reply with one call, and its result."""
    call = ToolCall(id="call00001", name=name, arguments={"term": "a"})
    content = tuple(Text(text=text) for text in results)
    result = ToolResult(call_id=call.id, name=name, content=content, error=error)
    return (
        say("user", "a"),
        Message(role="assistant", parts=(Text(text=remark), call)),
        Message(role="user", parts=(result,)),
    )
