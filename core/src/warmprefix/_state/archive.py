"""Everything that a conversation has kept: its state, and its records in memory, in its journal, or in both."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from .journal import End, Journal
from .records import Place, StateChange
from .state import State
from .storage import HEADERS, LATEST_VERSION, VERSION_LINE, Saved, records_in, to_line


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
    journal: Journal | None = None
    end: End = field(default_factory=End)

    @classmethod
    def begin(cls, first: StateChange) -> "Archive":
        assert first.setup is not None
        return cls(State.empty(first.setup)).after(first)

    @classmethod
    def of(cls, saved: Saved) -> "Archive":
        text = saved.text if saved.text.endswith("\n") else saved.text + "\n"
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
        if self.journal:
            lines = _text(new)
            end = self.journal.append(lines, end)
            new = (lines,)
        leaves_memory = self.journal and change.drops_history
        pieces = None if self.pieces is None or leaves_memory else self.pieces + new
        return Archive(state, place, pieces, (), self.journal, end)

    def with_begun_calls(self, wire_ids: Iterable[str]) -> "Archive":
        """That is not saved: to a later process, any call may have begun."""
        return replace(self, state=self.state._replace(begun_calls=self.state.begun_calls.union(wire_ids)))

    def following(self, journal: Journal, end: End, saved: Saved | None) -> "Archive":
        """Bring the journal that was read as `saved` up to date, and keep it so."""
        _, text = self.dumped()
        end = journal.append(text[len(saved.text) :] if saved else text, end)
        pieces = None if saved and saved.has_dropped_history else (text,)
        return replace(self, pieces=pieces, journal=journal, end=end)

    def dumped(self) -> tuple["Archive", str]:
        """The text, and an equal archive that need not write it again."""
        if self.pieces is None:
            assert self.journal is not None
            return self, self.journal.read_back(self.end)
        text = _text(self.pieces)
        return replace(self, pieces=(text,)), text

    def records(self) -> Iterator[StateChange]:
        """All that there have been, from the journal if they have left memory."""
        for piece in self.pieces or self.dumped()[1:]:
            yield from records_in(piece) if isinstance(piece, str) else (piece,)

    def check(self) -> None:
        if self.journal:
            self.journal.check(self.end)

    def close(self) -> None:
        if self.journal:
            try:
                self.journal.drop_after(self.end)
            finally:
                self.journal.close()


def _text(pieces: tuple[str | StateChange, ...]) -> str:
    return "".join([piece if isinstance(piece, str) else to_line(piece) for piece in pieces])
