"""A conversation's state: an immutable value, advanced by the same records that are saved."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import takewhile
from types import MappingProxyType
from typing import Any, NamedTuple

from .._fingerprint import SegmentHash
from .._layers import RenderedLayer
from .._messages import Message, Part, Text, ToolCall, in_user_role, input_text, notes_in, starts_turn, without_notes
from .._text import QUOTE_TAG
from .._tools import Tool
from .._usage import Usage, total_usage
from .call_ids import CallIds, hashed
from .placeholders import with_cleared_results
from .records import UNKNOWN_EFFORT, ClearedResults, LastRequest, Prefix, Queued, Setup, StateChange

SUMMARY_HEADING = "A summary of the conversation so far:\n"
# Stands in a user message that held only dropped notes, so that the roles still alternate.
_GO_ON = Text(text="(Continue.)", note="supplement")


class State(NamedTuple):
    setup: Setup
    usage: Usage
    sent: LastRequest
    tools: tuple[Tool, ...] = ()
    """The tools that the user wants on offer now."""
    queued: tuple[Queued, ...] = ()
    prefix: Prefix | None = None
    layers: Mapping[str, RenderedLayer] = MappingProxyType({})
    """As they were last rendered."""
    rebuilding_layers: tuple[str, ...] = ()
    messages: tuple[Message, ...] = ()
    added: tuple[Part, ...] = ()
    turn: int = 0
    policy_values: Mapping[str, dict[str, Any]] = MappingProxyType({})
    first_effort: str = UNKNOWN_EFFORT
    """The one in the request's own field, where later ones are appended."""

    # These follow from the records, and are not stored themselves.
    fingerprint: tuple[SegmentHash, ...] = ()
    sent_model: str | None = None
    """The model of the last request."""
    has_sent: bool = False
    """False while all of the history is a parent's, or imported."""
    used_at: float = 0.0
    """When the last send, ask or ping of known time began; 0 if there was none."""
    used_since: bool = False
    """An ask of unknown time came after that, as version 1 saved them."""
    summarised_input: str = ""
    """The text that began the last turn before the summary."""
    summarised_ids: bytes = b""

    begun_calls: frozenset[str] = frozenset()
    """The wire ids of calls that may have run: in `run_tool`, or in the process that saved them open."""

    # These are read off the messages, so that they stay true when history is cut or compacted.
    turn_input: str = ""
    delivered: Mapping[str, Text] = MappingProxyType({})
    """Each layer's latest note."""
    wire_ids: frozenset[str] = frozenset()
    added_tools: tuple[Tool, ...] = ()
    masked_tools: frozenset[str] = frozenset()
    appended_effort: str = ""
    """The latest, if there is one."""
    has_system_notes: bool = False

    @classmethod
    def empty(cls, setup: Setup) -> "State":
        return cls(setup, Usage(), LastRequest())

    @property
    def open_calls(self) -> list[ToolCall]:
        return self.messages[-1].tool_calls if self.messages else []

    @property
    def call_ids(self) -> CallIds:
        return CallIds(self.wire_ids, self.summarised_ids)

    @property
    def declared_tools(self) -> tuple[Tool, ...]:
        in_prefix = self.prefix.all_tools if self.prefix else ()
        return in_prefix + self.added_tools

    @property
    def head(self) -> list[SegmentHash]:
        """The last request's segments before its messages."""
        return list(takewhile(lambda segment: segment[0] != "messages", self.fingerprint))

    def is_queued(self, kind: str) -> bool:
        return any(item.kind == kind for item in self.queued)

    def after(self, *changes: StateChange) -> "State":
        draft = _Draft(self)
        for change in changes:
            draft.apply(change)
        return draft.finish()


def is_summary(message: Message) -> bool:
    return message.role == "user" and message.text.startswith(f"{SUMMARY_HEADING}<{QUOTE_TAG}")


def begins_turn(message: Message) -> bool:
    return message.role == "user" and starts_turn(message.parts) and not is_summary(message)


def _turn_input(messages: Sequence[Message], otherwise: str) -> str:
    first = next(filter(begins_turn, reversed(messages)), None)
    return otherwise if first is None else input_text(first.parts)


class _Draft:
    """A state while records are applied. Its lists are copied once, so loading takes linear time."""

    def __init__(self, start: State) -> None:
        self._start = start
        self._fields: dict[str, Any] = {}
        self._setup = start.setup
        self._queued = start.queued
        self._layers = dict(start.layers)
        self._messages = list(start.messages)
        self._added = list(start.added)
        self._fingerprint = list(start.fingerprint)
        self._usages = [start.usage]
        self._used_at = start.used_at
        self._summarised_input = start.summarised_input
        self._summarised_ids = [start.summarised_ids]
        self._index_is_stale = False
        # How many messages are known to need no further edit of each kind.
        self._unbound = 0
        self._cleared = 0

    def apply(self, change: StateChange) -> None:
        self._setup = change.setup or self._setup
        if change.tools is not None:
            self._fields["tools"] = change.tools
        self._queued = change.requeued + self._queued[change.consumed :] + change.queued
        if change.prefix:
            self._fields["prefix"] = change.prefix
        for id, layer in change.layers.items():
            if layer is None:
                self._layers.pop(id, None)
            else:
                self._layers[id] = layer
        if change.rebuilding_layers is not None:
            self._fields["rebuilding_layers"] = change.rebuilding_layers
        self._edit_history(change)
        self._messages += change.messages
        if change.drop_added:
            self._added.clear()
        self._added += change.added
        if change.turn is not None:
            self._fields["turn"] = change.turn
        if change.policy_values is not None:
            self._fields["policy_values"] = change.policy_values
        self._note_request(change)

    def _edit_history(self, change: StateChange) -> None:
        if change.past:
            self._summarised_ids.append(hashed(_call_ids(change.past)))
        if change.clear_messages:
            self._summarise(kept=change.messages)
        if change.keep_messages is not None:
            self._truncate(change.keep_messages)
        if change.cleared_results:
            self._clear(change.cleared_results)
        if change.drop_bound:
            self._rewrite(Message.without_bound, self._unbound)
            self._unbound = len(self._messages)
        if change.drop_provider_blocks:
            self._rewrite(Message.neutral)
        if change.drop_tool_changes:
            self._rewrite(_without_tool_change)
            self._index_is_stale = True
        if change.drop_system_role:
            self._rewrite(in_user_role)
            self._index_is_stale = True
        if change.first_effort is not None:
            self._fields["first_effort"] = change.first_effort
            self._rewrite(_without_effort)
            self._index_is_stale = True
        if change.drop_notes:
            self._rewrite(lambda message: _without_layer_notes(message, change.drop_notes))
            self._index_is_stale = True

    def _summarise(self, kept: Sequence[Message]) -> None:
        kept_ids = set(_call_ids(kept))
        self._summarised_ids.append(hashed(id for id in _call_ids(self._messages) if id not in kept_ids))
        self._summarised_input = _turn_input(self._messages, self._summarised_input)
        self._fields["begun_calls"] = self._start.begun_calls & kept_ids
        self._truncate(0)

    def _clear(self, results: ClearedResults) -> None:
        clear = partial(with_cleared_results, text=results.text, spared=results.spared)
        self._rewrite(clear, self._cleared, results.end)
        if not results.spared:
            self._cleared = max(self._cleared, results.end)
        if results.from_summary:
            self._rewrite(lambda summary: summary.with_parts(summary.parts[:1]), 0, 1)

    def _truncate(self, end: int) -> None:
        del self._messages[end:]
        self._unbound = min(self._unbound, end)
        self._cleared = min(self._cleared, end)
        self._index_is_stale = True

    def _rewrite(self, edit: Callable[[Message], Message], start: int = 0, end: int | None = None) -> None:
        self._messages[start:end] = map(edit, self._messages[start:end])

    def _note_request(self, change: StateChange) -> None:
        if change.sent:
            self._fields["sent"] = change.sent
            self._fingerprint[change.sent.shared :] = change.sent.new
            self._used_at = max(self._used_at, change.sent.time)
            if not any(item.kind == "model" for item in self._queued):
                self._fields["sent_model"] = self._setup.model
        if change.used:
            self._used_at = max(self._used_at, change.used)
        if change.usage:
            self._usages.append(change.usage)
            self._fields["used_since"] = not change.sent and not change.used
            if change.sent:
                self._fields["has_sent"] = True

    def _index(self) -> dict[str, Any]:
        known = self._start
        if self._index_is_stale:
            known = State.empty(self._setup)._replace(turn_input=self._summarised_input)
        new_messages = self._messages[len(known.messages) :]
        delivered = dict(known.delivered)
        added_tools = known.added_tools
        masked_tools = known.masked_tools
        effort = known.appended_effort
        has_system_notes = known.has_system_notes
        new_ids: list[str] = []
        for message in new_messages:
            if message.role == "assistant":
                new_ids += [call.wire_id for call in message.tool_calls]
                continue
            effort = message.effort or effort
            for note in notes_in(message):
                has_system_notes |= note.system
                if note.layer:
                    delivered[note.layer] = note
            if message.tool_change:
                added_tools += message.tool_change.added
                masked_tools = masked_tools.union(message.tool_change.removed)
                masked_tools = masked_tools.difference(message.tool_change.restored)
        return {
            "turn_input": _turn_input(new_messages, known.turn_input),
            "delivered": delivered,
            "wire_ids": known.wire_ids.union(new_ids) if new_ids else known.wire_ids,
            "added_tools": added_tools,
            "masked_tools": masked_tools,
            "appended_effort": effort,
            "has_system_notes": has_system_notes,
        }

    def _share_tools(self) -> None:
        """Each request compares the offered tools with the declared ones. That is quick for the same objects."""
        prefix = self._fields.get("prefix", self._start.prefix)
        if prefix and self._fields.get("tools", self._start.tools) == prefix.tools:
            self._fields["tools"] = prefix.tools

    def finish(self) -> State:
        self._share_tools()
        return self._start._replace(
            setup=self._setup,
            queued=self._queued,
            layers=self._layers,
            messages=tuple(self._messages),
            added=tuple(self._added),
            fingerprint=tuple(self._fingerprint),
            usage=total_usage(self._usages) if len(self._usages) > 1 else self._start.usage,
            used_at=self._used_at,
            summarised_input=self._summarised_input,
            summarised_ids=b"".join(self._summarised_ids),
            **self._fields,
            **self._index(),
        )


def _call_ids(messages: Iterable[Message]) -> list[str]:
    return [call.wire_id for message in messages for call in message.tool_calls]


def _without_effort(message: Message) -> Message:
    return message.model_copy(update={"effort": ""}) if message.effort else message


def _without_tool_change(message: Message) -> Message:
    return message.model_copy(update={"tool_change": None}) if message.tool_change else message


def _without_layer_notes(message: Message, layer_ids: Sequence[str]) -> Message:
    kept = without_notes(message, lambda note: note.layer in layer_ids)
    return kept if kept is message or kept.parts else kept.with_parts([_GO_ON])
