"""A history in generateContent's own shape, as neutral messages."""

import base64
import json
from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

from pydantic import BaseModel, ValidationError

from warmprefix import ConversationError, File, Message, Text, ToolCall, ToolResult

from ._adapter import GeminiAdapter
from ._decoding import decode_parts
from ._mending import Part
from ._wire import OWN_CALL_ID, Json, to_wire

# Other libraries give the turn of function responses a role of its own.
_USER_ROLES = ("user", "tool", "function")


def import_history(
    messages: Iterable[Any], *, system: Any = None, model: str | None = None, client: Any = None
) -> list[Message | dict[str, Any]]:
    """Turn Gemini's `contents` into what `Conversation(history=...)` takes.

    Each item is a `Content`, a `Part` or a string: an SDK object, or a dict in either spelling. `system` is the
    `system_instruction`. Thoughts, signatures and the model's other own parts are kept only given the `model` that
    made them, such as `"gemini:gemini-3.8-flash"`. If that ran on Vertex, pass its `client` too.

    Raises `ConversationError`, with the position, for an item that cannot be read.
    """
    if isinstance(messages, str | bytes | Mapping | BaseModel) or not isinstance(messages, Iterable):
        raise ConversationError("Give import_history the list of contents, such as chat.get_history().")
    reader = _Reader(_origin(model, client))
    for position, item in enumerate(messages):
        try:
            reader.add(_content(item))
        except (ValueError, KeyError) as error:
            raise ConversationError(f"Message {position} of the history: {_problem(error)}.") from None
    try:
        system_text = _system_text(system)
    except ValueError as error:
        raise ConversationError(f"The system instruction: {_problem(error)}.") from None
    if system_text:
        return [{"role": "system", "content": system_text}, *reader.messages]
    return [*reader.messages]


def _origin(model: str | None, client: Any) -> str | None:
    if model is None:
        return None
    adapter = GeminiAdapter(model.removeprefix("gemini:"), client)
    return f"{adapter.identity}:{adapter.model}"


def _problem(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors(include_input=False)[0]
        where = ".".join(map(str, first["loc"])) or "it"
        return f"{where} is not as Gemini's Content has it ({first['msg']})"
    if isinstance(error, KeyError):
        return f"a part has no {error}"
    return str(error)


def _content(item: Any) -> Json:
    """The item in wire spelling, with a role and parts."""
    from google.genai import types

    if isinstance(item, str):
        return {"role": "user", "parts": [{"text": item}]}
    if not isinstance(item, Mapping | types.Content | types.Part):
        raise ValueError(f"a {type(item).__name__} is no Content, Part or string")
    if isinstance(item, types.Content) or (isinstance(item, Mapping) and item.keys() & {"role", "parts"}):
        return {"role": "user", "parts": []} | to_wire(types.Content.model_validate(item))
    part = to_wire(types.Part.model_validate(item))
    return {"role": "model" if "functionCall" in part else "user", "parts": [part]}


def _system_text(system: Any) -> str:
    if system is None:
        return ""
    items = system if isinstance(system, list | tuple) else [system]
    parts = [part for item in items for part in _content(item)["parts"]]
    if not all("text" in part for part in parts):
        raise ValueError("it may hold only text")
    return "\n\n".join(part["text"] for part in parts)


class _Reader:
    """Gives each call an id and each response its call, since Gemini may pair them by name and order alone."""

    def __init__(self, origin: str | None) -> None:
        self.messages: list[Message] = []
        self._origin = origin
        self._open_calls: list[ToolCall] = []
        self._call_numbers = count(1)

    def add(self, content: Json) -> None:
        role = content["role"]
        if role == "model":
            self._add_model_turn(content["parts"])
        elif role in _USER_ROLES:
            parts = tuple(self._user_part(part) for part in content["parts"])
            self.messages.append(Message(role="user", parts=parts))
        else:
            raise ValueError(f"its role is {role!r}, and Gemini's are 'user' and 'model'")

    def _add_model_turn(self, wire_parts: list[Json]) -> None:
        parts: list[Part] = [*decode_parts(wire_parts)]
        for index, part in enumerate(parts):
            if isinstance(part, ToolCall) and part.id == OWN_CALL_ID:
                parts[index] = part.model_copy(update={"id": f"{OWN_CALL_ID}_{next(self._call_numbers)}"})
        if self.messages and self.messages[-1].role == "assistant":
            # The SDK's chats keep each chunk of a streamed reply as a turn.
            parts = [*self.messages.pop().parts, *parts]
        message = Message(role="assistant", parts=tuple(parts), origin=self._origin)
        self.messages.append(message if self._origin else message.neutral())
        self._open_calls = message.tool_calls

    def _user_part(self, part: Json) -> Text | File | ToolResult:
        if "text" in part:
            return Text(text=part["text"])
        if "functionResponse" in part:
            return self._result(part["functionResponse"])
        return _file(part)

    def _result(self, function_response: Json) -> ToolResult:
        name = function_response.get("name")
        same_id = [call for call in self._open_calls if call.id == function_response.get("id")]
        same_name = [call for call in self._open_calls if call.name == name]
        call = next(iter(same_id or same_name), None)
        if call is None:
            raise ValueError(f"the response of {name!r} answers no call in the model turn before it")
        self._open_calls.remove(call)

        response = function_response.get("response", {})
        value = next(iter(response.values())) if list(response) in (["output"], ["error"]) else response
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        files = [_file(part) for part in function_response.get("parts", ())]
        failed = bool(response.get("error"))
        return ToolResult(call_id=call.id, name=call.name, content=(Text(text=text), *files), error=failed)


def _file(part: Json) -> File:
    if "videoMetadata" in part:
        raise ValueError("a File cannot keep the videoMetadata of a part, so take that out")
    if "inlineData" in part:
        blob = part["inlineData"]
        return File(media_type=blob["mimeType"], data=base64.b64decode(blob["data"]), name=blob.get("displayName"))
    if "fileData" in part:
        link = part["fileData"]
        return File(media_type=link.get("mimeType", ""), url=link["fileUri"], name=link.get("displayName"))
    held = ", ".join(part) or "nothing"
    raise ValueError(f"a user's part holds {held}, which is no text, file or function response")
