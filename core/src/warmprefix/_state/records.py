"""The changes that advance a conversation. Each is one line of the stored format, so field names never change."""

import hashlib
import json
import secrets
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from .._config import Config
from .._fingerprint import SegmentHash
from .._hosts import session_id
from .._layers import Mode, RenderedLayer, Role, join
from .._messages import Message, NoteReason, Part, Text, ToolResult
from .._model import Frozen, trusted, unstored_default
from .._output import OutputSchema
from .._tools import Tool, undeferred
from .._usage import Usage

UNKNOWN_EFFORT = "?"
"""Where the API cannot append an effort, the conversation does not follow it."""


def _with_unknown_owners(names: Any) -> Any:
    """Versions 1 and 2 have a list."""
    return dict.fromkeys(map(str, names), "") if isinstance(names, list) else names


Owners = Annotated[dict[str, str], BeforeValidator(_with_unknown_owners)]
"""For each layer's id or tool's name, the plugin that offered it."""


class Setup(Frozen):
    id: str
    model: str
    mode: Mode
    config: Config
    options: dict[str, Any]
    plugin_layers: Owners = unstored_default({})
    plugin_tools: Owners = unstored_default({})
    tool_annotations: dict[str, dict[str, Any]] = unstored_default({})
    """By the tool's name. They stand apart from its definition, since a change to them is no break."""
    recall_tool: str = unstored_default("")
    """The name of the tool on offer that `recalls`."""
    output: OutputSchema | None = unstored_default(None)
    layers_from_file: bool = unstored_default(False)
    """Whether the configuration's layers are those of a file that is read at each turn."""
    other_options: dict[str, dict[str, Any]] = unstored_default({})
    """Those of each API that the conversation has left."""
    routed_as: str = unstored_default("")
    """The id of the conversation whose history this one was forked from, and whose server has that cached."""
    needed_options: dict[str, tuple[str, ...]] = unstored_default({})
    """For each API, the options that are not saved, and without which its requests would mean something else."""
    endpoints: dict[str, str] = unstored_default({})
    """For each provider that was given a client, a hash of that client's endpoint."""

    @property
    def session(self) -> str:
        """What routers go by."""
        return session_id(self.routed_as or self.id)


class Checkpoint(Frozen):
    """Where the shared part ends. It is a place, not an id, so it holds even while its layer is empty."""

    role: Role
    priority: int

    def covers(self, layer: RenderedLayer) -> bool:
        if layer.role == self.role:
            return layer.priority <= self.priority
        return layer.role == "system"  # System text comes first on the wire.


class Prefix(Frozen):
    """What every request begins with, until a break."""

    layers: tuple[RenderedLayer, ...]
    explanation: str
    tools: tuple[Tool, ...]
    checkpoint: Checkpoint | None = unstored_default(None)
    joined_tools: tuple[Tool, ...] = unstored_default(())
    """Deferred ones that came later, and that the API keeps out of the prompt."""

    @cached_property
    def all_tools(self) -> tuple[Tool, ...]:
        return self.tools + self.joined_tools

    @cached_property
    def undeferred_tools(self) -> tuple[Tool, ...]:
        return undeferred(self.all_tools)

    def with_fields(self, **fields: Any) -> "Prefix":
        """`model_copy` would copy what is cached too."""
        return Prefix(**{name: getattr(self, name) for name in Prefix.model_fields} | fields)

    @cached_property
    def system(self) -> str:
        return "\n\n".join(filter(None, (join(self.layers, "system"), self.explanation)))

    @cached_property
    def user_messages(self) -> tuple[Message, ...]:
        own = [layer for layer in self.layers if layer not in self._shared_layers]
        texts = (self.shared_user_text, join(own, "user"))
        return tuple(Message(role="user", parts=(Text(text=text),)) for text in texts if text)

    @cached_property
    def digest(self) -> str:
        return _digest(self.system, join(self.layers, "user"), self.tools)

    @property
    def _shared_layers(self) -> list[RenderedLayer]:
        return [layer for layer in self.layers if self.checkpoint and self.checkpoint.covers(layer)]

    @cached_property
    def shared_system(self) -> str:
        if self.checkpoint and self.checkpoint.role == "user":
            return self.system
        return join(self._shared_layers, "system")

    @cached_property
    def shared_user_text(self) -> str:
        return join(self._shared_layers, "user")

    @cached_property
    def shared_digest(self) -> str:
        return _digest(self.shared_system, self.shared_user_text, self.tools)


def _digest(system: str, user_text: str, tools: Iterable[Tool]) -> str:
    fields = [system, user_text, *(tool.model_dump() for tool in tools)]
    return hashlib.sha256(json.dumps(fields).encode()).hexdigest()


class Queued(Frozen):
    """Something that the next request must carry or do."""

    kind: Literal["note", "refresh", "rebuild", "compact", "clear", "model"]
    text: str = ""
    reason: NoteReason = "supplement"


class LastRequest(Frozen):
    """Its fingerprint is the first `shared` segments of the request before, and then `new`."""

    time: float = 0.0
    shared: int = 0
    new: tuple[SegmentHash, ...] = ()
    messages: int = 0
    tokens: int = 0
    settings: int = 0
    """A hash of the options and configuration."""
    reply_id: str | None = None
    stored_seconds: int | None = unstored_default(None)
    """What was left of the stored cache that it went with."""


class ClearedResults(Frozen):
    """The tool results in the first `end` messages give way to `text`, in which "{id}" stands for each one's id."""

    end: int
    text: str
    spared: tuple[str, ...] = unstored_default(())
    """The wire ids of those that stay."""
    from_summary: bool = unstored_default(False)
    """The results that the summary carries go too."""


class Place(Frozen):
    """Where a record belongs. Two writers who go on from one text use the same numbers, but not the same tags."""

    number: int
    tag: str = ""
    after: str = unstored_default("")
    """The tag of the record before."""

    def next(self) -> "Place":
        return trusted(Place, number=self.number + 1, tag=secrets.token_hex(4), after=self.tag)


class StateChange(Frozen):
    """Its fields apply in this order."""

    place: Place | None = None
    """Set by the storage alone, from version 3."""
    setup: Setup | None = None
    tools: tuple[Tool, ...] | None = None
    consumed: int = 0
    """How many queued items are done with."""
    requeued: tuple[Queued, ...] = ()
    queued: tuple[Queued, ...] = ()
    prefix: Prefix | None = None
    layers: dict[str, RenderedLayer | None] = Field(default_factory=dict)
    rebuilding_layers: tuple[str, ...] | None = None
    """The ids of the layers whose change, or removal, makes a new prefix."""
    past: tuple[Message, ...] = ()
    """In a fork's first record: the messages that its parent's summaries replaced."""
    clear_messages: bool = False
    keep_messages: int | None = None
    cleared_results: ClearedResults | None = None
    drop_bound: bool = False
    drop_provider_blocks: bool = False
    drop_tool_changes: bool = False
    drop_system_role: bool = False
    """Notes go in the user's role after all."""
    first_effort: str | None = None
    """The effort that the request's own field holds from now on, or "" for none. Those of messages are dropped."""
    drop_notes: tuple[str, ...] = ()
    """The ids of layers whose notes leave the history."""
    messages: tuple[Message, ...] = ()
    whole_results: tuple[ToolResult, ...] = ()
    """Results that `messages` holds cut, and that no earlier record has."""
    cuts_results: bool = False
    """`messages` holds a result cut, whichever record has the whole."""
    drop_added: bool = False
    added: tuple[Annotated[Part, Field(discriminator="type")], ...] = ()
    """Input that waits for the next send."""
    turn: int | None = None
    sent: LastRequest | None = None
    used: float | None = None
    """When an ask or a ping began."""
    usage: Usage | None = None
    policy_values: dict[str, dict[str, Any]] | None = None
    """What each policy keeps, by its name."""
    bytes_at: tuple[tuple[str | int, ...], ...] = ()
    """Set by the storage alone: where in `messages` a provider's block holds bytes, which JSON spells as text."""

    @property
    def is_empty(self) -> bool:
        return self.sent is None and self == StateChange()

    @property
    def drops_history(self) -> bool:
        return bool(self.clear_messages or self.cleared_results or self.whole_results or self.cuts_results)
