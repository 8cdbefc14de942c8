"""The one mutable thing behind a conversation: its state, what it works with, and its events."""

import secrets
import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._adapter import Adapter
from .._config import Config
from .._contracts import Request
from .._errors import ConversationError, StorageError
from .._events import Event
from .._memo import Memo
from .._messages import Message, detached_message
from .._output import Output
from .._policy import Past, Policy
from .._prompt.past import read_past
from .._state.archive import Archive, Held
from .._state.records import LastRequest, Setup, StateChange
from .._state.state import State
from .effects import Flow, Result
from .event_log import EventLog
from .load_cache import remember_journal, take_journal
from .off_loop import OffLoop
from .offers import Offers
from .plugins import Plugins
from .policy_values import PolicyValues
from .route import Route, route_to
from .scheduler import Timer


class Reporter:
    """Tells the plugins of one request."""

    def __init__(self, session: "Session", stamp: Mapping[str, Any]) -> None:
        self._session = session
        self.stamp = stamp

    def __call__(self, *events: Event) -> None:
        self._session._emit(self.stamp, *events)

    def around_call(self) -> AbstractContextManager[object]:
        stamp = self.stamp
        return self._session.resources.plugins.around_call(stamp["request"], stamp["model"], stamp["time"])


@dataclass(frozen=True)
class Resources:
    """What a conversation works with, and does not save."""

    route: Route
    offers: Offers
    config: Config
    """With the plugins' settings, which the saved one lacks."""
    user_state: Any
    output: Output | None
    plugins: Plugins
    policies: tuple[Policy, ...]

    @property
    def adapter(self) -> Adapter:
        return self.route.adapter

    def route_to(self, setup: Setup, model: str, client: Any, options: Mapping[str, Any] | None) -> tuple[Route, Setup]:
        return route_to(model, client, options, setup=setup, old=self.route, config=self.config, plugins=self.plugins)


class LastSend(NamedTuple):
    """What a ping repeats. It holds for as long as `record` is the state's last request."""

    record: LastRequest
    request: Request
    prompt_tokens: int


@dataclass
class Receipt:
    """Tells whether a commit took place, even if an interrupt kept it from returning."""

    is_saved: bool = False
    before: Archive | None = None


def _detacher() -> Memo[Message, Message]:
    return Memo(lambda _, message: detached_message(message))


class Session:
    """An interrupt can come at any call. So what must change together changes with no call in between."""

    def __init__(self, archive: Archive, resources: Resources, policy_values: PolicyValues | None = None) -> None:
        self.resources = resources
        self.last_send: LastSend | None = None
        self.next_ping: Timer | None = None
        self.has_missed_ping = False
        """Since the last hit. That ping paid for a whole write, and so may the next."""
        self.reported_window: int | None = None
        """What an overflow error gave as the model's limit."""
        self.overflows = 0
        self.policy_memory: list[dict[str, Any]] = [{} for _ in resources.policies]
        self.policy_values = policy_values or PolicyValues(archive.state.policy_values)
        self.closed = False
        self.detached = _detacher()
        """Gives the messages that the caller's code may hold. Other loads and forks share the state's own."""
        self.lock = threading.RLock()
        """Held from reading the state to committing what follows from it, and never during a request."""
        self.off_loop = OffLoop(self.lock, may_block=bool(archive.held and not archive.held.is_file))
        """A flow takes `lock` only through this, since its holder may be waiting for a database."""
        self.archive = archive
        self._events = EventLog()
        self._has_dropped_history = False
        self._emitting = threading.RLock()
        self._sender: object = None

    @property
    def state(self) -> State:
        return self.archive.state

    def snapshot(self) -> tuple[State, Resources]:
        with self.lock:
            return self.state, self.resources

    def commit(self, change: StateChange, resources: Resources | None = None, receipt: Receipt | None = None) -> None:
        with self.lock:
            self.check_open()
            change = self.policy_values.onto(change, self.state.policy_values)
            before = self.archive
            archive = before if change.is_empty else before.after(change)
            resources = resources or self.resources
            if resources.adapter is not self.resources.adapter:
                self.reported_window = self.last_send = None
            if change.drops_history:
                self.detached = _detacher()  # So that what was dropped leaves memory.
                self._has_dropped_history = True
            self.archive = archive
            self.resources = resources
            if receipt is not None:
                receipt.is_saved, receipt.before = True, before

    def take_back(self, receipt: Receipt) -> bool:
        """Undo that commit, unless another has followed. The next record, or `close`, replaces it in the journal."""
        before = receipt.before
        with self.lock:
            if self.closed or before is None or self.archive.place.after != before.place.tag:
                return False
            self.archive = before
            return True

    def save(self, change: StateChange) -> Flow[None]:
        """`commit`, for a flow."""
        return self.off_loop.do(lambda: self.commit(change))

    def edit(self, change_for: Callable[[State], StateChange]) -> None:
        """Commit a change between requests. Edits from many threads take turns."""
        with self.lock:
            self.off_loop.now(self.check_idle)
            self.commit(change_for(self.state))

    def note_begun(self, wire_id: str) -> None:
        with self.lock:
            self.archive = self.archive.with_begun_calls([wire_id])

    def exclusively(self, flow: Flow[Result]) -> Flow[Result]:
        """For a request that will change the history."""
        claim = object()

        def take_claim() -> None:
            with self.lock:  # An edit that has begun ends first.
                self.check_idle()
                self._sender = claim

        try:
            yield from self.off_loop.do(take_claim)
            return (yield from flow)
        finally:
            if self._sender is claim:  # No lock, since the garbage collector may be what ends the flow.
                self._sender = None

    @property
    def is_sending(self) -> bool:
        return self._sender is not None

    def check_idle(self) -> None:
        if self.is_sending:
            raise ConversationError(
                "This conversation already has a request in flight. Wait for it, or use ask() or fork()."
            )

    @property
    def window(self) -> int | None:
        return self.reported_window or self.resources.adapter.profile.max_input_tokens

    def reporter(self, setup: Setup, started: float) -> Reporter:
        """Emits the events of one request."""
        _, _, model = setup.model.partition(":")
        stamp = {
            "conversation": setup.id,
            "request": secrets.token_hex(16),
            "model": setup.model,
            "like": setup.config.facts_of(model).get("like") if setup.config.models else None,
            "time": started,
        }
        return Reporter(self, stamp)

    def _emit(self, stamp: Mapping[str, Any], *events: Event) -> None:
        """One request's events stay together, even when many threads ask."""
        stamped = [event.model_copy(update=stamp) for event in events]
        with self._emitting:
            self._events.latest += stamped
            for event in stamped:
                self.resources.plugins.emit(event)
            if self._has_dropped_history and self.archive.held:
                self._events.set_aside()

    @property
    def events(self) -> list[Event]:
        with self._emitting:
            return self._events.all()

    def read_past(self) -> Past:
        archive = self.archive
        return read_past(archive.records(), archive.state)

    def check_can_commit(self) -> tuple[State, Resources]:
        """So that no reply is paid for which could not be kept."""
        with self.lock:
            self.check_open()
            self.archive.check()
            return self.snapshot()

    def check_open(self) -> None:
        if self.closed:
            raise ConversationError("This conversation is closed. Reopen it with Conversation.loads or its journal.")

    def dumps(self) -> str:
        with self.lock:
            self.off_loop.now(self._save_policy_values)
            self.archive, text = self.archive.dumped()
        return text

    def _save_policy_values(self) -> None:
        """A fork may have changed them since the last record."""
        change = self.policy_values.onto(StateChange(), self.state.policy_values)
        if not change.is_empty and not (self.closed and self.archive.held):
            with suppress(StorageError):
                self.archive = self.archive.after(change)

    def cancel_ping(self) -> None:
        if self.next_ping:
            self.next_ping.cancel()

    def close(self) -> None:
        self.cancel_ping()
        with self.lock:
            try:
                self.off_loop.now(self._save_policy_values)
            finally:
                was_open, self.closed = not self.closed, True
                if was_open and self.archive.held:
                    self._release(self.archive.held)
        self.resources.adapter.close()

    def _release(self, held: Held) -> None:
        try:
            remember_journal(held, self.archive, self.resources.adapter)
            held.journal.close(self.archive.end.length)
        except StorageError:  # Every step is stored already, and the hold ends by itself. It may have been erased.
            take_journal(held.name)
