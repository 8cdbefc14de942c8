"""What encoding has in common on both APIs."""

from collections.abc import Callable, Sequence
from itertools import compress, count
from operator import is_not

from warmprefix import File, Message, Tool, ToolCall
from warmprefix.toolkit import Memo

from ._dialects import Dialect
from ._json import Json
from ._schemas import output_schema


class Encoder:
    """Encodes the tools and messages of a growing conversation, each of them once. Safe from many threads."""

    def __init__(
        self, encode_tool: Callable[[Tool], Json], encode_message: Callable[[Message, Message | None], list[Json]]
    ) -> None:
        self.tools = Memo[Tool, Json](lambda _, tool: encode_tool(tool))
        self._encode_message = encode_message
        self._last: tuple[Sequence[Message], Sequence[list[Json]]] = ((), ())

    def messages(self, messages: Sequence[Message]) -> list[list[Json]]:
        """The items of each message. Those of a result depend on its call, so on the message before it too."""
        last_messages, last_groups = self._last
        groups = list(last_groups[: len(messages)])
        changed = list(compress(count(), map(is_not, last_messages, messages)))
        for index in {*changed, *(n + 1 for n in changed if n + 1 < len(groups))}:
            groups[index] = self._encode(messages, index)
        for index in range(len(groups), len(messages)):
            groups.append(self._encode(messages, index))
        self._last = (tuple(messages), tuple(groups))
        return groups

    def _encode(self, messages: Sequence[Message], index: int) -> list[Json]:
        return self._encode_message(messages[index], messages[index - 1] if index else None)


def output_format(schema: Json) -> Json:
    """The fields of a `json_schema` format: strict, unless the schema has no closed form."""
    schema, strict = output_schema(schema)
    return {"name": "output", "schema": schema, "strict": strict}


def replayed_arguments(call: ToolCall, dialect: Dialect) -> str:
    if dialect.parses_arguments and not call.arguments:
        return "{}"
    return call.arguments_json


def file_url(file: File) -> str:
    return file.url or f"data:{file.media_type};base64,{file.base64}"
