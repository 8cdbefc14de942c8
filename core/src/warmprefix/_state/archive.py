"""Everything that a conversation has kept: its state, and its records in memory, in its journal, or in both."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from .._errors import StorageError
from .._memory import digest
from .journal import OpenJournal
from .records import Place, StateChange
from .state import State
from .storage import GONE, HEADERS, LATEST_VERSION, VERSION_LINE, Saved, joined_lines, records_in, split_lines, to_line


class End(NamedTuple):
    """Where the kept lines of a journal end. A record's random tag ties its line to all that came before."""

    length: int = 0
    last_line: int = 0
    """Its digest."""

    def after(self, lines: list[str]) -> "End":
        return End(self.length + len(lines), digest(lines[-1].encode())) if lines else self

    def is_at(self, line: str) -> bool:
        return digest(line.encode()) == self.last_line


class Held(NamedTuple):
    """A journal that is open."""

    name: str
    journal: OpenJournal
    generation: str
    is_file: bool
    """Its writes are quick enough for an event loop, and its text stays in memory too until history is dropped."""


@dataclass(frozen=True)
class Archive:
    """Each change gives a new archive. Its holder takes that in one assignment, which no interrupt can split.

    Loaded text is kept as it was, so that a dump only ever grows.
    """

    state: State
    place: Place = field(default_factory=lambda: Place(number=0))
    pieces: tuple[str | StateChange, ...] | None = (HEADERS[-1],)
    """Records stay objects until somebody dumps. None once only the journal holds the past."""
    upgrade: tuple[str | StateChange, ...] = ()
    """What an earlier release's text needs before its next record. Merely opening it changes no byte."""
    held: Held | None = None
    end: End = field(default_factory=End)

    @classmethod
    def begin(cls, first: StateChange) -> "Archive":
        assert first.setup is not None
        return cls(State.empty(first.setup)).after(first)

    @classmethod
    def of(cls, saved: Saved) -> "Archive":
        text = saved.text if saved.text.endswith("\n") or not saved.text else saved.text + "\n"
        upgrade = (VERSION_LINE,) if saved.version < LATEST_VERSION else ()
        return cls(saved.state, saved.place, (text,), upgrade)

    def after(self, change: StateChange, *, as_upgrade: bool = False) -> "Archive":
        """A journal has the record when this returns."""
        place = self.place.next()
        state = self.state.after(change)
        new = (*self.upgrade, change.model_copy(update={"place": place}))
        if as_upgrade:
            return replace(self, state=state, place=place, upgrade=new)

        end = self.end
        if self.held:
            text = _text(new)
            end = _append(self.held, end, text)
            new = (text,)
        leaves_memory = self.held and change.drops_history
        pieces = None if self.pieces is None or leaves_memory else self.pieces + new
        return Archive(state, place, pieces, (), self.held, end)

    def with_begun_calls(self, wire_ids: Iterable[str]) -> "Archive":
        """That is not saved: to a later process, any call may have begun."""
        return replace(self, state=self.state._replace(begun_calls=self.state.begun_calls.union(wire_ids)))

    def following(self, held: Held, end: End, saved: Saved | None) -> "Archive":
        """Bring the journal that was read as `saved` up to date, and keep it so."""
        _, text = self.dumped()
        end = _append(held, end, text[len(saved.text) :] if saved else text)
        stays_in_memory = held.is_file and not (saved and saved.has_dropped_history)
        return replace(self, pieces=(text,) if stays_in_memory else None, held=held, end=end)

    def dumped(self) -> tuple["Archive", str]:
        """The text, and an equal archive that need not write it again."""
        if self.pieces is None:
            return self, self._read_back()
        text = _text(self.pieces)
        return replace(self, pieces=(text,)), text

    def records(self) -> Iterator[StateChange]:
        """All that there have been, from the journal if they have left memory."""
        for piece in self.pieces or [self._read_back()]:
            yield from records_in(piece) if isinstance(piece, str) else (piece,)

    def _read_back(self) -> str:
        assert self.held is not None
        lines = self.held.journal.read(0)[: self.end.length]
        if len(lines) < self.end.length or not self.end.is_at(lines[-1]):
            raise StorageError(f"{self.held.name} {GONE}")
        return joined_lines(lines)

    def check(self) -> None:
        if self.held:
            self.held.journal.check()


def _append(held: Held, end: End, text: str) -> End:
    lines = split_lines(text)
    if lines:
        held.journal.append(end.length, lines)
    return end.after(lines)


def _text(pieces: tuple[str | StateChange, ...]) -> str:
    return "".join([piece if isinstance(piece, str) else to_line(piece) for piece in pieces])
