"""Putting entries in the order in which their requests began, each request once. They wait on disk."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from cachetools import LRUCache

from warmprefix_record import CacheChange

from .entries import Entry, Failed, LeftOut, LoggedCall

_MAX_CONVERSATIONS = 50_000


@dataclass(slots=True)
class _Slot:
    time: float
    offset: int
    output_tokens: int = 0
    may_be_replay: bool = False


class Timeline:
    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._slots: list[_Slot] = []
        self._by_id: dict[str, _Slot] = {}
        self._last_time = 0.0
        self._conversation_times: LRUCache[str, float] = LRUCache(_MAX_CONVERSATIONS)

    def add(self, entry: Entry) -> None:
        record = entry.record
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
        slot.output_tokens = max(slot.output_tokens, output_tokens)
        is_original = (record.may_be_replay, time) < (slot.may_be_replay, slot.time)
        if is_original:
            slot.time = time
            slot.offset = self._store(entry)
            slot.may_be_replay = record.may_be_replay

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
                if call.usage and call.usage.output_tokens < slot.output_tokens:
                    call.usage = call.usage.model_copy(update={"output_tokens": slot.output_tokens})
            yield entry

    def _store(self, entry: Entry) -> int:
        offset = self._spool.tell()
        pickle.dump(entry, self._spool)
        return offset
