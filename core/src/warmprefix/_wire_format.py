"""The shape of an API, for whoever meets its requests without a conversation."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

from pydantic import TypeAdapter

from ._config import Config
from ._contracts import PromptCacheHint
from ._events import CacheFallback
from ._failures import MODEL_REFUSALS, error_text, http_status, read_overflow
from ._fingerprint import Section, Segment
from ._marking import Marking
from ._messages import Message
from ._models import find_profile
from ._profile import ModelProfile
from ._usage import Usage

Json = dict[str, Any]

_COUNT_NAME = re.compile("tokens$|TokenCount$", re.I)
_USUAL_LIFETIME = 300


class System(NamedTuple):
    """A body's system prompt, as it is spelt there."""

    fields: Json
    """The body's own fields that hold it."""
    items: list[Json]
    """The messages that hold it, ahead of the history."""


class CacheUse(NamedTuple):
    """What a body asks of the cache."""

    lifetime: int
    markers: dict[int, int] | None = None
    """The lifetime of each entry that it writes, by its end as a count of segments. None if any prefix is cached."""
    stored_cache: str = ""
    """The name of the stored cache that it reads."""
    continues: str = ""
    """The id under which the server holds its earlier history."""
    continued_as: str = ""
    """The id under which the server will hold this one, if the body gives that."""


class ReplyUsage(NamedTuple):
    """What a response says of the cache."""

    usage: Usage
    diagnosis: str | None = None
    continued_as: str = ""
    """The id by which a later request can continue this one."""
    prompt_usage: Usage | None = None
    """Of the first pass over the prompt, where `usage` is the sum of several. Not observed if that is not reported."""


class StoredCache(NamedTuple):
    """A stored cache that was created, given a new lifetime, or deleted (a lifetime of 0)."""

    name: str
    model: str
    lifetime: float
    created_tokens: int = 0


class WireFormat(ABC):
    """One API's bodies and replies, as plain JSON. `optimize`, `watch` and `explain` know an API only through this.

    Set `name` and `paths`, and write `read_usage`; the rest has defaults. Announce the class by an entry point of the
    group `warmprefix.formats`. Its module must not import an SDK, and no method may change what it is given.
    """

    name: ClassVar[str]
    """That of its entry point, and of its adapter."""
    paths: ClassVar[tuple[str, ...]]
    """Patterns for the path of a model request. A group named `model` holds the model, where the body does not."""
    model_field: ClassVar[str] = "model"
    """Where a body names its model, if the path does not."""
    history_field: ClassVar[str] = "messages"
    system_fields: ClassVar[tuple[str, ...]] = ()
    tools_field: ClassVar[str] = "tools"
    text_fields: ClassVar[tuple[str, ...]] = ("text", "content")
    """Where a message or a block has its text, or the blocks that hold it."""
    parts_field: ClassVar[str] = "content"
    """Where a message has its parts. A part has its text under the first of `text_fields`."""
    media_fields: ClassVar[tuple[str, ...]] = ()
    """The keys that hold an image or a file, whose bytes say nothing of its tokens."""
    server_history_fields: ClassVar[tuple[str, ...]] = ()
    """With one of these, the server holds a part of the prompt that the body does not show."""
    marker_fields: ClassVar[tuple[str, ...]] = ()
    """The keys of cache markers. Without any, the API is taken to cache any prefix by itself."""
    unordered_fields: ClassVar[tuple[str, ...]] = ("required",)
    """The lists within tools whose order means nothing."""
    private_fields: ClassVar[tuple[str, ...]] = ()
    """Where credentials may stand, by paths such as `tools.authorization`. They are never saved or logged."""
    routing_settings: ClassVar[tuple[str, ...]] = ()
    """The settings among `segments` whose change loses the whole prompt, wherever they stand."""
    refusals: ClassVar[Mapping[str, str]] = {}
    """For each feature that a request can go without, a pattern for the error that refuses it. The first holds."""
    refusal_statuses: ClassVar[tuple[int, ...]] = (400, 422)
    stored_cache_path: ClassVar[str | None] = None
    """A pattern for the path of the requests that `read_stored_cache` reads."""

    def __init__(self, model: str, endpoint: str = "", config: Config | None = None) -> None:
        self.model = model
        self.endpoint = endpoint
        self.config = config or Config()
        self.profile = self.find_profile()

    def find_profile(self) -> ModelProfile:
        """The model's facts. Override it to name the seller, or to say what is safe for an unknown model."""
        return find_profile(self.model, self.config)

    @classmethod
    def likeness(cls, body: Json, response: Any) -> int:
        """For logs without URLs: 0 if the body is not of this API, 1 if it may be, and 10 if it surely is.

        The highest wins. By default it may be if it has `history_field`, unless that is the common "messages".
        """
        return int(cls.history_field != "messages" and cls.history_field in body)

    @classmethod
    def read_history_item(cls, item: Mapping[str, Any]) -> Message | Json | None:
        """For `history=`: a message, or `{"role": "system", "content": text}`. None if it is not of this API."""
        return None

    # The parts of a body.

    def tools(self, body: Json) -> list[Json]:
        """The list of tools, which may hold markers."""
        tools = body.get(self.tools_field)
        return tools if isinstance(tools, list) else []

    def with_tools(self, body: Json, tools: list[Json]) -> Json:
        """The body with another list of tools."""
        return body | {self.tools_field: tools}

    def tool_name(self, tool: Json) -> str | None:
        """None for an item that has no name."""
        return tool.get("name")

    def is_deferred(self, tool: Json) -> bool:
        """Whether the tool stays out of the prefix."""
        return False

    def split(self, body: Json) -> tuple[System, list[Json]]:
        """The system prompt and the history."""
        fields = {name: body[name] for name in self.system_fields if name in body}
        return System(fields, []), body[self.history_field]

    def join(self, body: Json, system: System, history: list[Json]) -> Json:
        """The body with another system prompt and history."""
        rest = {name: value for name, value in body.items() if name not in self.system_fields}
        return rest | system.fields | {self.history_field: [*system.items, *history]}

    def system_messages(self, system: System) -> list[Json]:
        """The system prompt as messages, each of its fields as one."""
        fields = [{"role": "system", self.parts_field: value} for value in system.fields.values()]
        return [*fields, *system.items]

    def with_system_messages(self, system: System, messages: list[Json]) -> System:
        """The reverse, for as many messages as that gave. Those without parts are left out."""
        pairs = zip(system.fields, messages, strict=False)
        fields = {name: message[self.parts_field] for name, message in pairs if self.parts(message)}
        return System(fields, [message for message in messages[len(system.fields) :] if self.parts(message)])

    def parts(self, message: Json) -> list[Json]:
        """Its content as a list, in which a string is one part of text."""
        content = message.get(self.parts_field) or []
        return [self.text_part(content)] if isinstance(content, str) else content

    def with_parts(self, message: Json, parts: list[Json]) -> Json:
        """The message with another content."""
        return message | {self.parts_field: parts}

    def text_part(self, text: str) -> Json:
        """A part that holds this text and nothing else."""
        return {self.text_fields[0]: text}

    def text_of(self, value: Any) -> str:
        """The text in any part of a body, run together."""
        if isinstance(value, dict):
            return self.text_of(next(filter(None, map(value.get, self.text_fields)), None))
        if isinstance(value, list):
            return "".join(map(self.text_of, value))
        return value if isinstance(value, str) else ""

    def is_reply(self, message: Json) -> bool:
        """Whether the model said this message, or the value of a segment."""
        return message.get("role") == "assistant"

    def segments(self, body: Json) -> list[Segment]:
        """Cut any body in cache order. Markers, and spellings of the same prompt, must leave hashes alone."""
        system, history = self.split(body)
        blocks = [block for value in system.fields.values() for block in (value if type(value) is list else [value])]
        segments = Segment.settings(0, model=self.model)
        segments += self._cut_section("tools", self.tools(body))
        segments += self._cut_section("system", [*blocks, *system.items])
        segments += self._cut_section("messages", history)
        return segments

    def _cut_section(self, section: Section, items: list[Any]) -> list[Segment]:
        segments: list[Segment] = []
        for item in items:
            if not self.is_marker(item):
                content = self.unmarked(item)
                segments.append(Segment.of(section, len(segments), content, None if content == item else True))
            elif segments:
                segments[-1] = segments[-1]._replace(marker=True)
        return segments

    # Markers.

    def unmarked(self, value: Any) -> Any:
        """A copy of any part of a body without its markers, be they fields or items of their own."""
        if isinstance(value, dict):
            return {name: self.unmarked(item) for name, item in value.items() if name not in self.marker_fields}
        if isinstance(value, list | tuple):
            return [self.unmarked(item) for item in value if not self.is_marker(item)]
        return value

    def is_marker(self, item: Any) -> bool:
        """Whether an item of a list is a marker and nothing else."""
        return isinstance(item, dict) and len(item) == 1 and next(iter(item)) in self.marker_fields

    def marking(self, body: Json, refused: frozenset[str]) -> Marking | None:
        """How somebody else's body takes markers, without the features in `refused`. None if it takes none."""
        return None

    def with_cache_fields(self, body: Json, key: str, refused: frozenset[str]) -> Json:
        """The body with the fields that help it find its cache, such as `key` for routing. Its own stay."""
        return body

    def with_scope(self, body: Json, refused: frozenset[str]) -> Json:
        """The body with what keeps the configuration's `scope` apart on a server that caches unasked."""
        return body

    def with_cacheable_system(self, system: System) -> System:
        """The same prompt where it can be cached and marked. A server that stores the request then stores it too."""
        return system

    def is_stored(self, body: Json) -> bool:
        """Whether the server keeps the request, so that a later one can continue it without sending it again."""
        return False

    def is_thread(self, body: Json) -> bool:
        """Whether it is stored for that very purpose, with its tools, its system prompt and their markers."""
        return False

    def lifetime(self, hint: PromptCacheHint) -> int:
        """How many seconds an entry that is written under this hint lasts unread, at the least."""
        lifetimes = self.profile.lifetimes
        return lifetimes[0].seconds if lifetimes else _USUAL_LIFETIME

    def cache_use(self, body: Json, segments: list[Segment]) -> CacheUse:
        """What any body asks of the cache. `segments` are its own."""
        lifetime = self.lifetime(PromptCacheHint())
        if not self.marker_fields:
            return CacheUse(lifetime)
        return CacheUse(lifetime, {end: lifetime for end, segment in enumerate(segments, 1) if segment.marker})

    def refusal(self, error: Exception) -> CacheFallback | None:
        """The feature that `error` refuses, if a request can go without it."""
        status = http_status(error)
        if status not in self.refusal_statuses or read_overflow(error):
            return None
        text = error_text(error)
        for feature, pattern in (*MODEL_REFUSALS.items(), *self.refusals.items()):
            if re.search(pattern, text, re.I):
                return CacheFallback(feature=feature, reason=f"refused with {status}")
        return None

    # Notes and thinking.

    def takes_notes(self, history: list[Json], end: int, refused: frozenset[str]) -> bool:
        """Whether notes can follow the first `end` messages, so that the model reads them in this request."""
        return not self.is_reply(history[end - 1])

    def with_notes(self, history: list[Json], notes: list[str], refused: frozenset[str]) -> list[Json]:
        """What stands for the history's last message once the application's notes follow it.

        They go in the highest role that the model honours there. The result may depend on nothing but the arguments.
        """
        message = history[-1]
        return [self.with_parts(message, [*self.parts(message), *map(self.text_part, notes)])]

    def shows_thinking(self, events: list[Json]) -> bool:
        """Whether a reply may have thinking that `signature_of` would find."""
        return True

    def signature_of(self, message: Json) -> str | None:
        """Something that only this message's thinking has, or None if it has no thinking that can be bound."""
        return None

    def without_thinking(self, message: Json) -> list[Json]:
        """The message without its thinking, or nothing if that was all of it."""
        return [message]

    # Replies.

    @classmethod
    def read_events(cls, content: bytes) -> list[Json]:
        """The events in a response's body, as far as it has arrived. One that is not streamed is one event."""
        with suppress(ValueError):
            whole = json.loads(content)
            return [event for event in (whole if isinstance(whole, list) else [whole]) if isinstance(event, dict)]
        events = []
        for line in content.split(b"\n"):
            if line.startswith(b"data:"):
                with suppress(ValueError):  # The closing [DONE], or the last line of a stream that was cut.
                    events.append(json.loads(line.removeprefix(b"data:")))
        return [event for event in events if isinstance(event, dict)]

    @abstractmethod
    def read_usage(self, events: list[Json]) -> ReplyUsage:
        """What the events of a response report, however few have come. Leave out a figure that they do not give."""

    def is_cut(self, events: list[Json]) -> bool:
        """Whether these are of a stream that was not read to its end. Its count of output is then a running one."""
        return False

    @classmethod
    def read_stored_cache(cls, method: str, path: str, body: Json, reply: Json) -> StoredCache | None:
        """What a request to `stored_cache_path` did. The body of a new cache is then cut like a model request's."""
        return None


def latest_fields(snapshots: Iterable[Any], name: str) -> Json:
    """The object under `name` in a stream's snapshots, merged: the last value that is not null holds.

    Counts that are given as text, as in exports from databases, become numbers.
    """
    fields: Json = {}
    for snapshot in snapshots:
        if isinstance(snapshot, dict) and snapshot.get(name):
            fields |= _with_counts(snapshot[name])
    return fields


def _with_counts(fields: Json) -> Json:
    counts: Json = {}
    for name, value in fields.items():
        if isinstance(value, dict):
            counts[name] = _with_counts(value)
        elif isinstance(value, str) and value and _COUNT_NAME.search(name):
            counts[name] = TypeAdapter(int).validate_python(value)
        elif value is not None and value != "":
            counts[name] = value
    return counts
