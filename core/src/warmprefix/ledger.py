"""The one mutable thing behind a conversation: its state, the records that led there, and its events."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from .errors import ConversationError
from .events import Event
from .journal import Journal
from .plugins import Plugins
from .storage import HEADER, to_lines
from .transcript import Record, State


class Ledger:
    def __init__(self, records: Sequence[Record], plugins: Plugins, text: str = "") -> None:
        """`text` is what the records were read from, kept so that a dump only ever grows."""
        assert records[0].setup is not None
        self.state = State(records[0].setup).after(*records)
        self.events: list[Event] = []
        self.plugins = plugins
        self._journal: Journal | None = None
        self._text = HEADER if not text else text if text.endswith("\n") else text + "\n"
        self._undumped = [] if text else list(records)
        self._closed = False
        self._committing = threading.Lock()
        self._emitting = threading.RLock()
        self._sending = threading.Lock()

    def follow(self, journal: Journal, written: int) -> None:
        """Bring a journal that holds the first `written` characters up to date, and keep it so."""
        journal.append(self.dumps()[written:])
        self._journal = journal

    def commit(self, record: Record) -> None:
        with self._committing:
            self.check_open()
            state = self.state.after(record)
            if self._journal:
                self._journal.append(to_lines([record]))
            self.state = state
            self._undumped.append(record)

    def emit(self, *events: Event) -> None:
        """One request's events stay together, even when many threads ask."""
        with self._emitting:
            self.events += events
            for event in events:
                self.plugins.emit(event)

    def dumps(self) -> str:
        with self._committing:
            self._text += to_lines(self._undumped)
            self._undumped.clear()
            return self._text

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        if not self._sending.acquire(blocking=False):
            raise ConversationError(
                "This conversation already has a request in flight. Wait for it, or use ask() or fork()."
            )
        try:
            yield
        finally:
            self._sending.release()

    def check_open(self) -> None:
        if self._closed:
            raise ConversationError("This conversation is closed. Reopen it with Conversation.loads or its journal.")

    def close(self) -> None:
        with self._committing:
            self._closed = True
            if self._journal:
                self._journal.close()
