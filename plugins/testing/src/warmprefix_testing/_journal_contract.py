"""What every journal must do, as tests to inherit."""

import gc
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from warmprefix import ConflictError, StorageError
from warmprefix.toolkit import Journal, OpenJournal

_HEADER = '{"format": "warmprefix.conversation", "version": 3}'
_LINES = [_HEADER, '{"b": 1, "a": "\\u0000 \'; --"}', '{"text": "é 漢 😀 \u2028 %s"}\r', f'"{"long " * 400_000}"']
_RACERS = 8


class JournalContract:
    """Subclass it as `Test...` in a pytest module, and write `journal`."""

    seconds_to_lapse: float = 5
    """How long a hold may last once it is dropped."""

    def journal(self, key: str) -> Journal:
        """The journal of that key, in a store that is empty at the start of each test."""
        raise NotImplementedError("Write journal(key) in your subclass.")

    def _holding(self, lines: list[str]) -> OpenJournal:
        held = self.journal("one").open()
        assert held.read(0) == [], "A new journal must have no lines."
        held.append(0, lines)
        return held

    def _stored(self, key: str = "one") -> list[str]:
        held = self.journal(key).open()
        lines = held.read(0)
        held.close(None)
        return lines

    def test_lines_come_back_exactly_from_any_start(self) -> None:
        """While it is open, once it is closed, and to the next writer."""
        held = self._holding(_LINES[:1])
        held.append(1, _LINES[1:])
        assert [held.read(start) for start in (0, 2, 4, 9)] == [_LINES, _LINES[2:], [], []]
        held.close(len(_LINES))
        assert held.read(0) == _LINES, "read must work after close."
        assert self._stored() == _LINES

    def test_a_generation_lasts_as_long_as_its_lines(self) -> None:
        """Unless the store has none, and always gives ""."""
        first = self._holding(_LINES[:2])
        erased = first.generation
        first.close(0)
        second = self._holding(_LINES[:2])
        generation = second.generation
        second.close(2)
        again = self.journal("one").open()
        assert again.generation == generation, "A generation must not change while its lines are there."
        assert generation != erased or not generation, "Lines that follow erased ones need a new generation."
        again.close(None)

    def test_keys_are_apart(self) -> None:
        """Neither their lines nor their holds meet."""
        held = self._holding(_LINES[:2])
        assert self._stored("other") == []
        held.close(2)

    def test_lines_of_a_step_that_was_not_kept_are_replaced_or_dropped(self) -> None:
        """By the next `append`, or by `close`."""
        held = self._holding(_LINES[:1])
        held.append(1, ['"lost"', '"lost"'])
        held.append(1, ['"kept"'])
        held.append(2, ['"lost"'])
        held.close(2)
        assert self._stored() == [_HEADER, '"kept"']

    def test_an_opening_that_is_undone_leaves_nothing(self) -> None:
        """`close(0)` empties a new journal."""
        self._holding(_LINES[:2]).close(0)
        assert self._stored() == []

    def test_there_is_one_writer_at_a_time(self) -> None:
        """Of many that race, exactly one gets it."""

        def try_to_open(_: int) -> OpenJournal | None:
            with suppress(ConflictError):
                return self.journal("one").open()
            return None

        with ThreadPoolExecutor(_RACERS) as threads:
            winners = [held for held in threads.map(try_to_open, range(_RACERS)) if held is not None]
        assert len(winners) == 1, f"{len(winners)} writers hold one journal."
        winners[0].read(0)
        winners[0].check()
        winners[0].close(None)

    def test_a_writer_that_has_let_go_cannot_write(self) -> None:
        """Nor can it end the next one's hold."""
        old = self._holding(_LINES[:2])
        old.close(2)
        new = self.journal("one").open()
        assert new.read(0) == _LINES[:2]
        assert _fails(old.check), "check must raise StorageError once the hold is lost."
        assert _fails(lambda: old.append(2, ['"late"'])), "append must raise StorageError once the hold is lost."
        _fails(lambda: old.close(0))
        new.check()
        new.close(2)
        assert self._stored() == _LINES[:2]

    def test_a_hold_that_is_dropped_ends(self) -> None:
        """Within `seconds_to_lapse`."""
        self._holding(_LINES[:2])
        gc.collect()
        deadline = time.monotonic() + self.seconds_to_lapse
        while _fails(self._stored) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert self._stored() == _LINES[:2]


def _fails(action: Callable[[], object]) -> bool:
    try:
        action()
    except StorageError:
        return True
    return False
