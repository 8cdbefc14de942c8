"""Putting entries in the order in which their requests began, each request once. They wait on disk."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from cachetools import LRUCache

from warmprefix import Event, Usage
from warmprefix_record import CacheChange

from .entries import Entry, Failed, LeftOut, LoggedCall

_MAX_CONVERSATIONS = 50_000


@dataclass(slots=True)
class _Slot:
    time: float
    offset: int
    output_tokens: int = 0
    may_be_replay: bool = False
    later_usage: Usage | None = None
    """Only a reply's last part may tell of its speed and its further calls."""


class Timeline:
    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._slots: list[_Slot] = []
        self._by_id: dict[str, _Slot] = {}
        self._own_lines: dict[int, tuple[str, int]] = {}
        self._last_time = 0.0
        self._conversation_times: LRUCache[str, float] = LRUCache(_MAX_CONVERSATIONS)

    def add(self, entry: Entry) -> None:
        record = entry.record
        if entry.format == "warmprefix" and self._is_copy(entry):
            return
        time = self._last_time = self._time_of(entry) or self._last_time
        if not isinstance(record, LoggedCall):
            self._slots.append(_Slot(time, self._store(entry)))
            return
        output_tokens = record.call.usage.output_tokens if record.call.usage else 0
        slot = self._by_id.get(record.id or "")
        if slot is None:
            slot = _Slot(time, self._store(entry), output_tokens, record.may_be_replay)
            self._slots.append(slot)
            if record.id:
                self._by_id[record.id] = slot
            return

        # The same request again: a later part of its reply, or a copy in another file.
        usage = record.call.usage
        if usage and output_tokens >= slot.output_tokens:
            slot.output_tokens = output_tokens
            if usage.further_calls or usage.speed or usage.tier or usage.region:
                slot.later_usage = usage
        is_original = (record.may_be_replay, time) < (slot.may_be_replay, slot.time)
        if is_original:
            slot.time = time
            slot.offset = self._store(entry)
            slot.may_be_replay = record.may_be_replay

    def _is_copy(self, entry: Entry) -> bool:
        """Of a line of our own. A file holds each once, so equal ones in it are twins that began in the same tick."""
        record = entry.record
        if isinstance(record, LoggedCall) and record.call.time:
            key = hash((record.call.time, record.call.model, *record.call.pieces))
        elif isinstance(record, CacheChange) and record.time:
            key = hash((record.time, record.name, record.lifetime))
        elif isinstance(record, Event) and record.time:
            key = hash((record.time, record.type, record.conversation, record.request))
        else:
            return False
        if key not in self._own_lines:
            self._own_lines[key] = entry.file, entry.line
            return False
        file, line = self._own_lines[key]
        return file != entry.file or line == entry.line

    def _time_of(self, entry: Entry) -> float | None:
        """None for an entry that stays behind the one before it."""
        record = entry.record
        if record is None or isinstance(record, Failed | LeftOut):
            return None
        if isinstance(record, LoggedCall):
            return record.call.time
        if isinstance(record, CacheChange):
            return record.time
        # Each event builds on its conversation's last, so they keep their order even where the clock was set back.
        time = max(record.time, self._conversation_times.get(record.conversation, 0))
        self._conversation_times[record.conversation] = time
        return time

    def __iter__(self) -> Iterator[Entry]:
        for slot in sorted(self._slots, key=lambda slot: slot.time):
            self._spool.seek(slot.offset)
            entry: Entry = pickle.load(self._spool)
            if isinstance(entry.record, LoggedCall):
                call = entry.record.call
                call.usage = slot.later_usage or call.usage
                if call.usage and call.usage.output_tokens < slot.output_tokens:
                    call.usage = call.usage.model_copy(update={"output_tokens": slot.output_tokens})
            yield entry

    def _store(self, entry: Entry) -> int:
        offset = self._spool.tell()
        pickle.dump(entry, self._spool)
        return offset
