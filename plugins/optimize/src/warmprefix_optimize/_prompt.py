"""What the model is to read: the caller's body, with its tools in order and its system prompt where it caches."""

from itertools import compress, count
from operator import attrgetter

from ._history import Groups, History
from ._pinning import Pin
from ._reading import Reader, escaped
from ._stored import WITHDRAWAL, Storage
from ._target import Json, Options, Target
from ._thinking import BOUND_THINKING, refused_end, remember_refused, without_thinking
from ._tools import in_first_order


class Prompt:
    """It holds no marker of ours yet. `refused` names the features to go without."""

    def __init__(
        self, target: Target, given: Json, options: Options, refused: frozenset[str], *, drops_thinking: bool = False
    ) -> None:
        api = target.format
        self.target = target
        self._given = given
        self._refused = refused
        self._drops_thinking = drops_thinking
        self.storage = Storage(target, given)
        self.marking = api.marking(given, refused)
        self.reader = Reader(api, self.marking, finds_forgeries=options.pin_system)

        self._given_tools = api.tools(given)
        self.tools = in_first_order(target, self._given_tools)
        self._given_system, messages = api.split(given)
        self._given_history = History(api, messages, self.reader.messages(messages))
        self.system = self._given_system

        self._pin: Pin | None = None
        notes: dict[int, list[str]] = {}
        if options.pin_system and self.storage.is_whole and not self.storage.is_thread:
            guesses = not self.storage.is_stored
            self._pin = Pin(target, self.system, self._given_history, self.tools.hash, guesses=guesses)
        if self._pin and self._pin.has_runs:
            self.system, notes = self._pin.place(refused, as_parts=self.marking is not None)
        self.system = self.storage.cacheable(self.system, self._given_history)
        if messages and self.storage.needs_withdrawal(pins=options.pin_system):
            notes = {len(messages) - 1: [WITHDRAWAL]}

        without = without_thinking(api, self._given_history, self._thinking_end())
        self.has_dropped_thinking = bool(without)
        self.note_carriers: list[tuple[int, range]] = []
        """For each message that notes follow: its index as given, and the range of `history` that stands for it."""
        self._groups = self._with_notes(without | self._escaped(), notes)
        self.history = self._given_history.replaced(self._groups, self.reader)
        self.given_items = self._given_history.items

    @property
    def is_pinned(self) -> bool:
        return self._pin is not None and self._pin.has_runs

    @property
    def notes_in_system(self) -> int:
        return self._pin.notes_in_system if self._pin else 0

    @property
    def has_moved_system(self) -> bool:
        return self.system is not self._given_system

    @property
    def added_size(self) -> int:
        """About how many bytes our own wording has."""
        return self._pin.added_size if self._pin else 0

    def _thinking_end(self) -> int:
        history = self._given_history
        if self._drops_thinking:
            return len(history)
        is_known_to_bind = self._pin is not None and BOUND_THINKING in self._refused
        return max(refused_end(self.target, history), self._pin.changed_at if self._pin and is_known_to_bind else 0)

    def _escaped(self) -> Groups:
        """The placeholders tell the model to trust notes, so nobody else may write one."""
        if not self.is_pinned:
            return {}
        history = self._given_history
        forged = compress(count(), map(attrgetter("is_forged"), history.items))
        return {index: [escaped(history.messages[index])] for index in forged}

    def _with_notes(self, groups: Groups, notes: dict[int, list[str]]) -> Groups:
        messages = self._given_history.messages
        for index, texts in notes.items():
            carrier = groups.get(index, [messages[index]])
            groups[index] = self.target.format.with_notes([*messages[:index], *carrier], texts, self._refused)
        for index in sorted(notes):
            start = index + sum(len(group) - 1 for other, group in groups.items() if other < index)
            self.note_carriers.append((index, range(start, start + len(groups[index]))))
        return groups

    def body(self) -> Json:
        """The caller's own object, if nothing in it changes."""
        api, body = self.target.format, self._given
        if self.tools.items is not self._given_tools:
            body = api.with_tools(body, self.tools.items)
        if self._groups or self.has_moved_system:
            body = api.join(body, self.system, self.history.messages)
        return body

    def given_without_thinking(self) -> Json | None:
        """None if it has no thinking."""
        api, history = self.target.format, self._given_history
        groups = without_thinking(api, history, len(history))
        if not groups:
            return None
        return api.join(self._given, self._given_system, history.replaced(groups, self.reader).messages)

    def remember_layout(self) -> None:
        if self._pin:
            self._pin.remember()

    def remember_refused_thinking(self) -> None:
        remember_refused(self.target, self._given_history)
