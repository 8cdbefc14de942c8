"""What the model is to read: the caller's body, with its tools in order and its system prompt where it caches."""

from itertools import compress, count
from operator import attrgetter

from ._escaping import escaped
from ._history import Groups, History
from ._pinning import Lines, Pin
from ._reading import Reader
from ._stored import Storage
from ._target import Json, Options, Target
from ._thinking import BOUND_THINKING, refused_end, remember_refused, without_thinking
from ._tools import in_first_order, in_given_order


class Prompt:
    """It holds no marker of ours yet. `refused` names the features to go without."""

    def __init__(
        self, target: Target, given: Json, options: Options, refused: frozenset[str], *, drops_thinking: bool = False
    ) -> None:
        api = target.format
        self.target = target
        self.pins = options.pin_system
        self.is_as_given = options.as_given
        self._given = given
        self._refused = refused
        self._drops_thinking = drops_thinking
        self.storage = Storage(target, given)
        self.marking = api.marking(given, refused)
        # A server that caches by itself needs no cut to read a text's start, and a baseline must allow for that.
        by_line = self.marking.takes_cuts if self.marking else options.as_given
        self.reader = Reader(api, self.marking, finds_forgeries=options.pin_system, by_line=by_line)

        self._given_tools = api.tools(given)
        if options.as_given:
            self.tools = in_given_order(api, self._given_tools)
        else:
            self.tools = in_first_order(target, self._given_tools)
        self._given_system, messages = api.split(given)
        self._given_history = History(api, messages, self.reader.messages(messages))
        self.system = self._given_system

        self._pin: Pin | None = None
        notes = {} if options.as_given else self._rewrite_system()

        without = without_thinking(api, self._given_history, self._thinking_end())
        self.has_dropped_thinking = bool(without)
        self.note_carriers: list[tuple[int, range]] = []
        """For each message that notes follow: its index as given, and the range of `history` that stands for it."""
        self._groups = self._with_notes(self._escaped(without), notes)
        self.history = self._given_history.replaced(self._groups, self.reader)
        self.given_items = self._given_history.items

    def _rewrite_system(self) -> dict[int, list[str]]:
        """Gives the notes that follow each message."""
        history = self._given_history
        if self.storage.may_rewrite(self.system):
            self.system = self.storage.cacheable(self.system, history, self.tools.hash)
            return self._pin_system() if self.pins else {}
        withdrawal = self.storage.withdrawal(pins=self.pins)
        return {len(history) - 1: [withdrawal]} if withdrawal and history else {}

    def _pin_system(self) -> dict[int, list[str]]:
        name = "instructions" if self.storage.would_outlive(self._given_system) else "system prompt"
        lines = Lines(self.target.format, self.system, name)
        pin = self._pin = Pin(
            self.target, lines, self._given_history, self.tools.hash, guesses=not self.storage.is_stored
        )
        if not pin.has_runs:
            return {}
        self.system, notes = pin.place(self._refused, as_parts=self.marking is not None)
        return notes

    @property
    def notes_in_system(self) -> int:
        return self._pin.notes_in_system if self._pin else 0

    @property
    def leaves_text(self) -> bool:
        """Whether the server will hold text that the caller expects to be gone from a chain."""
        return self.system is not self._given_system and self.storage.would_outlive(self._given_system)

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

    def _escaped(self, groups: Groups) -> Groups:
        """Placeholders, which the server may hold too, tell the model to trust notes. So nobody else may write one."""
        history = self._given_history
        if (self._pin and self._pin.has_runs) or (self.pins and self.storage.continues):
            for index in compress(count(), map(attrgetter("is_forged"), history.items)):
                group = groups.get(index, [history.messages[index]])
                groups[index] = [escaped(self.target.format, message) for message in group]
        return groups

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
        if self._groups or self.system is not self._given_system:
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
