"""Putting entries in the order in which their requests began, each request once. They wait on disk."""

import pickle
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from cachetools import LRUCache

from warmprefix import Event, Usage
from warmprefix_record import CacheChange

from .entries import Entry, Failed, LeftOut, LoggedCall

_MAX_CONVERSATIONS = 50_000
_MAX_LINES = 2**40


@dataclass(slots=True)
class _Named:
    """A request with an id, of which more entries may come."""

    position: int
    output_tokens: int
    may_be_replay: bool
    later_usage: Usage | None = None
    """Only a reply's last part may tell of its speed and its further calls."""


class Timeline:
    """Add every entry, and then iterate once."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._times = array("d")
        self._offsets = array("q")
        self._by_id: dict[str, _Named] = {}
        self._own_lines: dict[int, int] = {}
        """Where each was first met, as one number, since there may be millions."""
        self._file_starts: dict[str, int] = {}
        self._last_time = 0.0
        self._conversation_times: LRUCache[str, float] = LRUCache(_MAX_CONVERSATIONS)

    def add(self, entry: Entry) -> None:
        record = entry.record
        if entry.format == "warmprefix" and self._is_copy(entry):
            return
        time = self._last_time = self._time_of(entry) or self._last_time
        if isinstance(record, LoggedCall) and record.id:
            if record.id in self._by_id:
                self._merge(entry, record, time, self._by_id[record.id])
                return
            output_tokens = record.call.usage.output_tokens if record.call.usage else 0
            self._by_id[record.id] = _Named(len(self._times), output_tokens, record.may_be_replay)
        self._times.append(time)
        self._offsets.append(self._store(entry))

    def _merge(self, entry: Entry, record: LoggedCall, time: float, named: _Named) -> None:
        """The same request again: a later part of its reply, or a copy in another file."""
        usage = record.call.usage
        if usage and usage.output_tokens >= named.output_tokens:
            named.output_tokens = usage.output_tokens
            if usage.further_calls or usage.speed or usage.tier or usage.region:
                named.later_usage = usage
        is_original = (record.may_be_replay, time) < (named.may_be_replay, self._times[named.position])
        if is_original:
            self._times[named.position] = time
            self._offsets[named.position] = self._store(entry)
            named.may_be_replay = record.may_be_replay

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
        file_start = self._file_starts.setdefault(entry.file, len(self._file_starts) * _MAX_LINES)
        if key not in self._own_lines:
            self._own_lines[key] = file_start + entry.line
            return False
        first_line = self._own_lines[key] - file_start
        return not 0 <= first_line < _MAX_LINES or first_line == entry.line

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
        self._own_lines.clear()
        for position in array("q", sorted(range(len(self._times)), key=self._times.__getitem__)):
            self._spool.seek(self._offsets[position])
            entry: Entry = pickle.load(self._spool)
            if isinstance(entry.record, LoggedCall) and entry.record.id:
                call, named = entry.record.call, self._by_id[entry.record.id]
                call.usage = named.later_usage or call.usage
                if call.usage and call.usage.output_tokens < named.output_tokens:
                    call.usage = call.usage.model_copy(update={"output_tokens": named.output_tokens})
            yield entry

    def _store(self, entry: Entry) -> int:
        offset = self._spool.tell()
        pickle.dump(entry, self._spool)
        return offset
