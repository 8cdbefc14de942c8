"""Opening a conversation on a journal, once its other writer has gone."""

import asyncio
import os
import random
import time
from contextlib import suppress

from .._errors import ConfigError, ConflictError, StorageError
from .._state.archive import End, Held
from .._state.file_journal import FileJournal
from .._state.journal import Journal, OpenJournal
from .._state.records import Queued, StateChange
from .._state.storage import Saved, from_lines, joined_lines
from .._threads import to_the_end
from .load_cache import Loaded, take_journal
from .opening import Arguments, begin, resume
from .session import Session

_LONGEST_PAUSE = 0.1


def open_journal(given: Arguments, journal: Journal | str | os.PathLike[str]) -> Session:
    opening = _Opening(given, journal)
    try:
        while (session := opening.attempt()) is None:
            time.sleep(opening.pause())
    except BaseException:
        opening.undo()
        raise
    return session


async def aopen_journal(given: Arguments, journal: Journal | str | os.PathLike[str]) -> Session:
    """It holds no thread while it waits."""
    opening = _Opening(given, journal)
    try:
        while (session := await to_the_end(opening.attempt)) is None:
            await asyncio.sleep(opening.pause())
    except GeneratorExit:
        raise  # Nothing can be awaited, and a hold that is dropped ends by itself.
    except BaseException:
        await to_the_end(opening.undo)
        raise
    return session


class _Opening:
    def __init__(self, given: Arguments, journal: Journal | str | os.PathLike[str]) -> None:
        if isinstance(journal, str | os.PathLike):
            journal = FileJournal(journal)
        if not isinstance(journal, Journal):
            raise ConfigError(f"journal must be a path or a Journal, such as store.journal(key), not {type(journal)}.")
        self._given = given
        self._journal = journal
        self._began = time.monotonic()
        self._open: OpenJournal | None = None
        self._length_found: int | None = None

    def attempt(self) -> Session | None:
        """None while another writer has it, and there is time to wait."""
        journal = self._journal
        try:
            self._open = journal.open()
        except ConflictError:
            if self._waited() >= journal.wait:
                raise
            return None
        return self._follow(Held(journal.name, self._open, self._open.generation, isinstance(journal, FileJournal)))

    def pause(self) -> float:
        """Short at first, and uneven, so that those who wait do not keep meeting."""
        waited = self._waited()
        seconds = min(0.005 + waited / 10, _LONGEST_PAUSE) * random.uniform(0.5, 1)
        return max(min(seconds, self._journal.wait - waited), 0)

    def undo(self) -> None:
        if self._open is not None:
            with suppress(StorageError):  # The caller is about to get the first error.
                self._open.close(self._length_found)

    def _waited(self) -> float:
        return time.monotonic() - self._began

    def _follow(self, held: Held) -> Session:
        saved, end, earlier = _read(held)
        self._length_found = end.length
        archive, resources = resume(self._given, saved, earlier) if saved else begin(self._given)
        if saved and not archive.state.is_queued("refresh"):
            # Anything may have changed while the process was down, even in mid-turn.
            archive = archive.after(StateChange(queued=(Queued(kind="refresh"),)))
        return Session(archive.following(held, end, saved), resources)


def _read(held: Held) -> tuple[Saved | None, End, Loaded | None]:
    """Only what is new, if this process has seen the journal and its last line is still the same."""
    earlier = take_journal(held.name)
    if earlier and earlier.end and earlier.generation == held.generation:
        last, *new = held.journal.read(earlier.end.length - 1) or [""]
        if earlier.end.is_at(last):
            return from_lines(joined_lines(new), held.name, earlier.saved), earlier.end.after(new), earlier
    lines = held.journal.read(0)
    return from_lines(joined_lines(lines), held.name) if lines else None, End().after(lines), None
