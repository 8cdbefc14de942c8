"""One request's runs, and where each one's note goes.

What is remembered of a request is hashes and positions. It decides where the request's own text stands, and can add
nothing to it. So taking a request for another's successor costs a miss at worst.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from warmprefix.toolkit import System, Table, digest

from .._history import History
from .._key import current_key
from .._target import Target
from . import runs
from .lines import WORDING_SIZE, Lines, Span

_IN_SYSTEM = 0
_POSITIONS_TRIED = 32
_KEPT_LAYOUTS = 4
_LAYOUT_BYTES = 900
_LEAST_FOREIGN_SIZE = 1000
_LEAST_HELD = 1 / 5
_LEAST_BORROWED = 1 / 2


class _Note(NamedTuple):
    text_hash: int
    position: int
    """It follows so many messages."""
    history_hash: int
    """Of those."""


class _Layout(NamedTuple):
    skeleton: runs.Skeleton
    notes: tuple[_Note, ...]
    size: int
    """Of the system prompt."""
    changed_at: int
    """The history's length when the prefix last changed. Thinking from before is bound to another."""


_Layouts = tuple[_Layout, ...]
"""From the latest. Several agents may take turns on one history."""


def _size_of(layouts: _Layouts) -> int:
    return sum(_LAYOUT_BYTES + sum(map(len, layout.skeleton)) for layout in layouts)


def _hash(note: str) -> int:
    return digest(note.encode())


_layouts = Table[_Layouts](24 * 2**20, size_of=_size_of)
_seen_texts = Table[bool](8192)


class Pin:
    def __init__(self, target: Target, lines: Lines, history: History, tools_hash: int, *, guesses: bool) -> None:
        self._target = target
        self._history = history
        self._lines = lines
        self._key = None if current_key() is None else digest(target.owner, current_key())
        self._program = digest(target.owner, tools_hash)
        self._others: _Layouts = ()
        self._earlier: _Layout | None = None
        self._spans: list[Span] = []
        self._guessed: list[Span] = []
        self._notes: list[_Note] = []
        self.notes_in_system = 0
        """How many parts at the system prompt's end are notes."""
        if self._lines.lines:
            self._find_runs(guesses=guesses)

        self._texts = [self._lines.note(number, span) for number, span in enumerate(self._spans)]
        self._skeleton = runs.skeleton_of(self._lines, self._spans)
        if self._earlier and self._earlier.skeleton == self._skeleton:
            self._skeleton = self._earlier.skeleton  # One copy serves the whole conversation.

    @property
    def has_runs(self) -> bool:
        return bool(self._spans)

    @property
    def added_size(self) -> int:
        return len(self._spans) * WORDING_SIZE

    # Which lines move.

    def _find_runs(self, *, guesses: bool) -> None:
        self._others = next(filter(None, map(_layouts.get, self._earlier_keys())), ())
        for layout in self._others:
            spans = runs.fit(layout.skeleton, self._lines)
            if spans is not None and not self._is_foreign(layout, spans):
                self._earlier, self._spans = layout, spans
                return

        closest = self._closest(self._others)
        if closest and not self._is_foreign(closest, None):
            self._earlier, self._spans = closest, runs.learn(closest.skeleton, self._lines)
            return

        borrowed = self._borrow()
        self._guessed = [span for span in runs.guess(self._lines) if guesses and span not in borrowed]
        self._spans = runs.merged(borrowed + self._guessed, self._lines)

    def _borrow(self) -> list[Span]:
        closest = self._closest(_layouts.get(self._program) or ())
        if closest is None:
            return []
        fixed_size = runs.held_size(closest.skeleton, self._lines)
        spans = runs.fit(closest.skeleton, self._lines)
        if spans is not None and fixed_size >= _LEAST_HELD * self._lines.size():
            return spans
        if fixed_size >= _LEAST_BORROWED * self._lines.size():
            return runs.borrow(closest.skeleton, self._lines)
        return []

    def _closest(self, layouts: _Layouts) -> _Layout | None:
        return max(layouts, key=lambda layout: runs.held_size(layout.skeleton, self._lines), default=None)

    def _is_foreign(self, layout: _Layout, spans: list[Span] | None) -> bool:
        """Whether this is another agent's prompt, which is better sent as it is."""
        lines = self._lines
        size = lines.size()
        if spans is None:
            held, size = runs.held_size(layout.skeleton, lines), max(size, layout.size)
        else:
            known = {note.text_hash for note in layout.notes}
            changed = [span for each, span in enumerate(spans) if _hash(lines.note(each, span)) not in known]
            held = size - sum(map(lines.size, changed))
        return size - held > _LEAST_FOREIGN_SIZE and held < _LEAST_HELD * size

    def _earlier_keys(self) -> Iterator[int]:
        for start in self._history.reply_starts():
            yield from self._keys_at(start)
        yield self._keys_at(len(self._history))[0]
        if self._key is not None:
            yield self._key

    def _keys_at(self, end: int) -> list[int]:
        return [digest(self._target.owner, self._key, name) for name in self._history.names_at(end)]

    # Where their notes go.

    def place(self, refused: frozenset[str], *, as_parts: bool) -> tuple[System, dict[int, list[str]]]:
        """The system prompt, and the notes that follow each message. The largest is first, to outlast the others."""
        self._notes = [self._place(span, text, refused) for span, text in zip(self._spans, self._texts, strict=True)]
        following: dict[int, list[str]] = {}
        for note, text in sorted(zip(self._notes, self._texts, strict=True), key=lambda pair: -len(pair[1])):
            following.setdefault(note.position - 1, []).append(text)
        in_system = following.pop(_IN_SYSTEM - 1, [])
        self.notes_in_system = len(in_system) if as_parts else 0
        return self._lines.without(self._spans, in_system, as_parts=as_parts), following

    def _place(self, span: Span, text: str, refused: frozenset[str]) -> _Note:
        text_hash = _hash(text)
        earlier = self._earlier.notes if self._earlier else ()
        standing = next((note for note in earlier if note.text_hash == text_hash), None)
        if standing and self._still_fits(standing, refused):
            return standing

        has_changed = self._earlier is not None and standing is None
        is_guess = any(span[0] <= start and end <= span[1] for start, end in self._guessed)
        position = _IN_SYSTEM
        if has_changed or not (is_guess or digest(self._target.owner, text_hash) in _seen_texts):
            position = self._last_position(refused)
        return _Note(text_hash, position, self._history.hash(0, position))

    def _still_fits(self, note: _Note, refused: frozenset[str]) -> bool:
        if note.position > len(self._history) or note.history_hash != self._history.hash(0, note.position):
            return False
        return note.position == _IN_SYSTEM or self._target.format.takes_notes(
            self._history.messages, note.position, refused
        )

    def _last_position(self, refused: frozenset[str]) -> int:
        api, messages = self._target.format, self._history.messages
        positions = islice(reversed(range(1, len(messages) + 1)), _POSITIONS_TRIED)
        return next((position for position in positions if api.takes_notes(messages, position, refused)), _IN_SYSTEM)

    @property
    def changed_at(self) -> int:
        """Thinking in so many messages is known to be bound to another prefix."""
        earlier = self._earlier
        if earlier is None:
            return 0
        is_same = earlier.skeleton == self._skeleton and earlier.notes == tuple(self._notes)
        return earlier.changed_at if is_same else len(self._history)

    def remember(self) -> None:
        """Say that the server has taken the request."""
        if not self._lines.lines:
            return
        layout = _Layout(self._skeleton, tuple(self._notes), self._lines.size(), self.changed_at)
        layouts = (layout, *(other for other in self._others if other is not self._earlier))[:_KEPT_LAYOUTS]
        for key in self._keys_at(len(self._history)):
            _layouts.put(key, layouts)
        if self._key is not None:
            _layouts.put(self._key, layouts)
        for note in self._notes:
            _seen_texts.put(digest(self._target.owner, note.text_hash), True)

        texts = {note.text_hash for note in self._notes}
        if self._earlier and texts - {note.text_hash for note in self._earlier.notes}:
            known = _layouts.get(self._program) or ()
            others = [each for each in known if each.skeleton not in (self._skeleton, self._earlier.skeleton)]
            _layouts.put(self._program, (layout, *others)[:_KEPT_LAYOUTS])
