"""The one mutable thing behind a conversation: its state, what it works with, and its events."""

import secrets
import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._adapter import Adapter
from .._config import Config
from .._contracts import Request
from .._errors import ConversationError
from .._events import Event
from .._memo import Memo
from .._messages import Message, detached_message
from .._output import Output
from .._policy import Past, Policy
from .._prompt.past import read_past
from .._state.archive import Archive
from .._state.records import LastRequest, Setup, StateChange
from .._state.state import State
from .effects import Flow, Result
from .event_log import EventLog
from .offers import Offers
from .plugins import Plugins
from .route import Route, route_to
from .scheduler import Timer


class Reporter:
    """Tells the plugins of one request."""

    def __init__(self, session: "Session", stamp: Mapping[str, Any]) -> None:
        self._session = session
        self._stamp = stamp

    def __call__(self, *events: Event) -> None:
        self._session._emit(self._stamp, *events)

    def around_call(self) -> AbstractContextManager[object]:
        stamp = self._stamp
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


def _detacher() -> Memo[Message, Message]:
    return Memo(lambda _, message: detached_message(message))


class Session:
    """An interrupt can come at any call. So what must change together changes with no call in between."""

    def __init__(self, archive: Archive, resources: Resources) -> None:
        self.resources = resources
        self.last_send: LastSend | None = None
        self.next_ping: Timer | None = None
        self.has_missed_ping = False
        """Since the last hit. That ping paid for a whole write, and so may the next."""
        self.reported_window: int | None = None
        """What an overflow error gave as the model's limit."""
        self.overflows = 0
        self.policy_memory: list[dict[str, Any]] = [{} for _ in resources.policies]
        self.closed = False
        self.detached = _detacher()
        """Gives the messages that the caller's code may hold. Other loads and forks share the state's own."""
        self.lock = threading.RLock()
        """Held from reading the state to committing what follows from it, and never during a request."""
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
            archive = self.archive if change.is_empty else self.archive.after(change)
            resources = resources or self.resources
            if resources.adapter is not self.resources.adapter:
                self.reported_window = self.last_send = None
            if change.drops_history:
                self.detached = _detacher()  # So that what was dropped leaves memory.
                self._has_dropped_history = True
            self.archive = archive
            self.resources = resources
            if receipt is not None:
                receipt.is_saved = True

    def edit(self, change_for: Callable[[State], StateChange]) -> None:
        """Commit a change between requests. Edits from many threads take turns."""
        with self.lock:
            self.check_idle()
            self.commit(change_for(self.state))

    def note_begun(self, wire_id: str) -> None:
        with self.lock:
            self.archive = self.archive.with_begun_calls([wire_id])

    def exclusively(self, flow: Flow[Result]) -> Flow[Result]:
        """For a request that will change the history."""
        claim = object()
        try:
            with self.lock:  # An edit that has begun ends first.
                self.check_idle()
                self._sender = claim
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
            if self._has_dropped_history and self.archive.journal:
                self._events.set_aside()

    @property
    def events(self) -> list[Event]:
        with self._emitting:
            return self._events.all()

    def read_past(self) -> Past:
        archive = self.archive
        return read_past(archive.records(), archive.state)

    def check_can_commit(self) -> None:
        """So that no reply is paid for which could not be kept."""
        with self.lock:
            self.check_open()
            self.archive.check()

    def check_open(self) -> None:
        if self.closed:
            raise ConversationError("This conversation is closed. Reopen it with Conversation.loads or its journal.")

    def dumps(self) -> str:
        with self.lock:
            self.archive, text = self.archive.dumped()
        return text

    def cancel_ping(self) -> None:
        if self.next_ping:
            self.next_ping.cancel()

    def close(self) -> None:
        with self.lock:
            self.closed = True
            self.archive.close()
        self.cancel_ping()
        self.resources.adapter.close()
