"""Respelling what a server would refuse, on the way to the wire. The transcript keeps the original.

Every function here is deterministic, so that the prefix stays stable, and returns its argument itself when there is
nothing to mend. A loaded history passes through whole, so parts are told apart by `type`: `isinstance` is slow on
pydantic models.
"""

import hashlib
import re
from abc import ABC, abstractmethod
from base64 import b32encode
from functools import lru_cache
from typing import Any

from warmprefix import File, Message, Opaque, Text, Tool, ToolCall, ToolResult
from warmprefix.toolkit import file_as_text, is_false_image, media_type_of, respell

from ._client_tools import awaits_answer, client_call_type
from ._dialects import Dialect, IdRule
from ._json import Json, without
from ._schemas import tool_schema

Part = Text | File | ToolCall | ToolResult | Opaque

_FAILED = Text(text="(error)")
_NO_REPLY = Text(text="(No reply.)")
_AFTER_RESULTS = {"role": "assistant", "content": "(The tool results have arrived.)"}
_NO_REASONING = Opaque(data={"reasoning_content": " "})
_NO_SIGNATURE = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
_PDF = "application/pdf"
# Besides PDFs, Responses reads text, code and office documents.
_RESPONSES_DOCUMENTS = re.compile(
    r"text/|application/(pdf|json|xml|rtf|msword|javascript|typescript|toml|(x-)?yaml|x-(sh|sql|ndjson)"
    r"|vnd\.(ms-|openxmlformats-|oasis\.|apple\.))|message/rfc822"
)

_respell = lru_cache(maxsize=1024)(respell)


def tool_name(name: str, dialect: Dialect) -> str:
    return _respell(name, limit=dialect.max_tool_name)


def mend_tool(tool: Tool, dialect: Dialect) -> Tool:
    schema, strict = tool_schema(tool, dialect)
    name = tool_name(tool.name, dialect)
    if name == tool.name and schema == tool.parameters and strict == tool.strict:
        return tool
    return tool.model_copy(update={"name": name, "parameters": schema, "strict": strict})


def mend_tool_choice(choice: Any, wire_names: dict[str, str]) -> Any:
    """The user's `tool_choice`, in any shape of either API, with the names that the tools have on the wire."""
    if isinstance(choice, list):
        return [mend_tool_choice(entry, wire_names) for entry in choice]
    if not isinstance(choice, dict):
        return choice
    mended = {key: mend_tool_choice(value, wire_names) for key, value in choice.items()}
    if isinstance(choice.get("name"), str):
        mended["name"] = wire_names.get(choice["name"], choice["name"])
    return mended


class Mender(ABC):
    """Mends messages for one dialect, in the ways that both APIs share."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect

    def __call__(self, message: Message) -> Message:
        if message.role == "assistant":
            return message.with_parts(self._reply_parts(message))
        mended = message.with_parts([self._input_part(part) for part in message.parts])
        if message.tool_change is None:
            return mended
        added = tuple(mend_tool(tool, self._dialect) for tool in message.tool_change.added)
        if added == message.tool_change.added:
            return mended
        return mended.model_copy(update={"tool_change": message.tool_change.model_copy(update={"added": added})})

    def _reply_parts(self, message: Message) -> list[Part]:
        return [self._call(part) if part.type == "tool_call" else part for part in message.parts]

    def _input_part(self, part: Part) -> Part:
        if part.type == "tool_result":
            return self._result(part)
        if part.type == "file":
            return self._file(part)
        return part

    def _call(self, call: ToolCall) -> ToolCall:
        wire_id = self._call_id(call.wire_id)
        name = tool_name(call.name, self._dialect)
        if wire_id == call.wire_id and name == call.name:
            return call
        return call.model_copy(update={"alias": wire_id, "name": name})

    def _result(self, result: ToolResult) -> ToolResult:
        wire_id = self._call_id(result.wire_id)
        content = tuple([self._file(part) if part.type == "file" else part for part in result.content])
        if not self._dialect.empty_text_parts:
            content = tuple(part for part in content if part.type == "file" or part.text.strip())
        if result.error:
            content = (_FAILED, *content)  # Neither API has a flag for it.
        if wire_id == result.wire_id and content == result.content:
            return result
        return result.model_copy(update={"alias": wire_id, "content": content})

    def _call_id(self, call_id: str) -> str:
        rule = self._id_rule
        if rule is None or rule.pattern.fullmatch(call_id):
            return call_id
        digest = b32encode(hashlib.sha256(call_id.encode()).digest())
        return digest.decode().lower()[: rule.length]

    def _file(self, file: File) -> File | Text:
        """The file under its true type, or as text if the server cannot take it."""
        media_type = media_type_of(file)
        if media_type != file.media_type:
            file = file.model_copy(update={"media_type": media_type})
        if is_false_image(file):
            is_taken = False
        elif file.is_image:
            known_types = self._dialect.image_types
            is_taken = media_type != "image/svg+xml" if known_types is None else media_type in known_types
        else:
            is_taken = self._dialect.documents and self._takes_document(file)
        return file if is_taken else Text(text=file_as_text(file))

    @property
    @abstractmethod
    def _id_rule(self) -> IdRule | None: ...

    @abstractmethod
    def _takes_document(self, file: File) -> bool: ...


class ChatMender(Mender):
    @property
    def _id_rule(self) -> IdRule | None:
        return self._dialect.chat_call_ids

    def _reply_parts(self, message: Message) -> list[Part]:
        parts = super()._reply_parts(message)
        dialect = self._dialect
        if not dialect.empty_turns and not message.tool_calls and not message.text.strip():
            # Leaving the turn out would put two user messages side by side, which many templates refuse too.
            return [*(part for part in parts if part.type == "opaque"), _NO_REPLY]
        if dialect.calls_need_reasoning and message.tool_calls and not any(map(_holds_reasoning, parts)):
            parts.append(_NO_REASONING)
        if dialect.calls_need_signature and message.tool_calls and not message.tool_calls[0].native:
            first = next(n for n, part in enumerate(parts) if part.type == "tool_call")
            parts[first] = parts[first].model_copy(update={"native": _NO_SIGNATURE})
        return parts

    def _takes_document(self, file: File) -> bool:
        if self._dialect.only_known_documents:
            return file.media_type == _PDF and file.url is None
        # Gateways take more kinds than OpenAI does, but every server reads text best as text.
        is_text = file.media_type.startswith("text/") or file.media_type in ("application/json", "application/xml")
        return not is_text or file.url is not None


def _holds_reasoning(part: Part) -> bool:
    return part.type == "opaque" and any(part.data.values())


class ResponsesMender(Mender):
    @property
    def _id_rule(self) -> IdRule | None:
        return self._dialect.responses_call_ids

    def _reply_parts(self, message: Message) -> list[Part]:
        parts = super()._reply_parts(message)
        for part in parts:
            if part.type == "tool_call" and part.error and client_call_type(part) and not part.arguments:
                # A patch or shell call that was cut off before its arguments is no valid item, but a function call is.
                return super()._reply_parts(message.neutral())

        items = [part.data for part in parts if part.type == "opaque"]
        if not items:
            return parts
        is_unanswerable = any(awaits_answer(item, items) for item in items)
        is_unfindable = not self._dialect.reasoning_by_id and any(map(is_bare_reasoning, items))
        if is_unanswerable or is_unfindable:
            return [_unlinked(part) for part in parts if part.type != "opaque"]
        return parts

    def _call(self, call: ToolCall) -> ToolCall:
        if client_call_type(call) is None:
            return super()._call(call)
        wire_id = self._call_id(call.wire_id)
        return call if wire_id == call.wire_id else call.model_copy(update={"alias": wire_id})

    def _takes_document(self, file: File) -> bool:
        return not self._dialect.only_known_documents or _RESPONSES_DOCUMENTS.match(file.media_type) is not None


def without_error_line(result: ToolResult) -> ToolResult:
    """A mended result, for an item that has a field of its own to say that it failed."""
    return result.model_copy(update={"content": result.content[1:]}) if result.error else result


def is_bare_reasoning(item: Json) -> bool:
    """Whether the item only refers to reasoning, which a server that stores nothing cannot look up."""
    return item.get("type") == "reasoning" and not item.get("encrypted_content") and not item.get("content")


def _unlinked(part: Part) -> Part:
    """The part without its item's id, by which the server would demand the reasoning that came before it."""
    if isinstance(part, Text | ToolCall) and part.native:
        return part.model_copy(update={"native": without(part.native, "id")})
    return part


def without_user_after_tool(items: list[Json]) -> list[Json]:
    """Chat's messages, with a fixed assistant line wherever a user message follows a tool message."""
    mended: list[Json] = []
    for item in items:
        if item["role"] == "user" and mended and mended[-1]["role"] == "tool":
            mended.append(_AFTER_RESULTS)
        mended.append(item)
    return mended
