"""Claude's effort messages: which models take them, and from which reply they act."""

from .claude import Claude
from .prompt import as_blocks
from .records import Json
from .refusal import Refusal


def effort_of(holder: Json) -> str | None:
    """The effort that a request or a message states."""
    config: Json = holder.get("output_config") or {}
    return config.get("effort")


def is_effort_message(message: Json) -> bool:
    """A system message with nothing but an effort, which may stand where others may not."""
    return message["role"] == "system" and not message.get("content")


def has_new_input(message: Json) -> bool:
    return message["role"] == "user" and any(block["type"] != "tool_result" for block in as_blocks(message["content"]))


def check_model(model: Claude, path: str, *, bedrock: bool) -> None:
    if bedrock and not model.takes_effort_messages_on_bedrock:
        raise Refusal(f"{path}.output_config: Extra inputs are not permitted")
    if not model.takes_effort_messages:
        raise Refusal("output_config.effort requires a model that supports per-turn effort; this model does not")


def check_thinking(body: Json) -> None:
    """Without adaptive thinking, a message may only repeat the level."""
    mode = (body.get("thinking") or {}).get("type")
    if mode in (None, "adaptive"):  # Every model that takes these messages thinks adaptively by default.
        return
    level = effort_of(body) or "default"
    for index, message in enumerate(body["messages"]):
        effort = effort_of(message)
        if effort not in (None, level):
            raise Refusal(
                f"messages.{index}: output_config.effort '{effort}' differs from the '{level}' in effect before it; "
                f"effort cannot change when thinking is disabled on this model. Use effort '{level}', or enable "
                "thinking."
            )


def in_force(body: Json) -> str | None:
    """A message acts at once directly after new input. Anywhere else, it waits for the next."""
    latest = acting = effort_of(body)
    follows_input = False
    for message in body["messages"]:
        latest = effort_of(message) or latest
        if message["role"] == "assistant":
            follows_input = False
        elif has_new_input(message):
            follows_input = True
        if follows_input:
            acting = latest
    return acting
