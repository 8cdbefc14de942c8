"""What the model is to read: the caller's body, with its tools in order and its system prompt pinned."""

from bisect import bisect_left

from pydantic_core import to_json

from warmprefix.toolkit import digest
from warmprefix_record import HttpResponse

from ._history import History, has_markers
from ._key import current_key
from ._links import Caller, Continued, find_link, remember
from ._pins import Pin, escaped, first_pin, next_pin
from ._target import Json, Target
from ._thinking import refused_end, remember_refused
from ._tools import in_first_order


class GivenPrompt:
    """One request's prompt. Ends count the caller's own messages, without the system prompt."""

    def __init__(self, target: Target, body: Json, *, pin_system: bool) -> None:
        self.target = target
        self._given = body
        self._caller = Caller(target.owner, current_key.get())
        self._given_system, messages = target.format.split(body)
        self.history = History(target.format, messages)
        self._given_tools = target.format.tools(body)
        self.tools = in_first_order(target, self._given_tools)

        is_whole = not any(body.get(name) for name in target.format.server_history_fields)
        self._text = target.format.system_text(self._given_system) if pin_system and is_whole else None
        self.link: Continued | None = None
        self._pin = None if self._text is None else self._find_pin(self._text)
        self._notes = self._pin.notes() if self._pin else []
        self.system = self._pin.pinned_system() if self._pin and self._notes else self._given_system
        self.head_hash = digest(target.owner, self.tools.hash, to_json(target.format.unmarked(self.system)))
        """Of all that comes before the history."""

        self._thinking_from = refused_end(target.format, target.owner, messages)
        self._groups = self._rewrite_messages()

    def _find_pin(self, text: str) -> Pin:
        api = self.target.format
        link = find_link(self._caller, self.history, digest(text))
        # New tools lose the cache anyway, which is a free moment to give the prompt its proper place again.
        if link and link.pin.tools_hash == self.tools.hash:
            pin = next_pin(api, link.pin, text, self.history)
            if pin:
                self.link = link
                return pin
        return first_pin(api, self._given_system, text, self.history, self.tools.hash)

    def _rewrite_messages(self) -> dict[int, list[Json]]:
        """What stands for each message that changes."""
        api, messages = self.target.format, self.history.messages
        groups = {index: [escaped(messages[index])] for index in (self._pin.forged if self._pin else ())}
        for note in self._notes:
            [message] = groups.get(note.position) or [messages[note.position]]
            groups[note.position] = api.with_note(message, note.text, note.in_result)
        return groups | self._without_thinking(self._thinking_from)

    def _without_thinking(self, end: int) -> dict[int, list[Json]]:
        api, messages = self.target.format, enumerate(self.history.messages[:end])
        return {index: api.without_thinking(message) for index, message in messages if api.signature_of(message)}

    @property
    def head_has_markers(self) -> bool:
        return has_markers(self.target.format, (self.tools.items, self.system))

    @property
    def tail_has_markers(self) -> bool:
        return self.history.has_markers or any(map(self._given.get, self.target.format.marker_fields))

    def hash(self, end: int) -> int:
        """Of the prefix that ends after `end` messages."""
        note_count = bisect_left(self._notes, end, key=lambda note: note.position)
        notes = tuple([note.text for note in self._notes[:note_count]])
        return digest(self.head_hash, self.history.hash(end), notes)

    def wire_end(self, end: int) -> int:
        """The same end, as a count of the items in `body`'s own list."""
        if not end:
            return 0
        added = sum(len(group) - 1 for index, group in self._groups.items() if index < end)
        return len(self.system.items) + end + added

    def body(self) -> Json:
        """The caller's own object, if nothing in it changes."""
        body = self._given
        if self.tools.items is not self._given_tools:
            body = self.target.format.with_tools(body, self.tools.items)
        if self._groups:
            body = self.target.format.join(body, self.system, self._replaced(self._groups))
        return body

    def given_without_thinking(self) -> Json | None:
        """None if it has no thinking."""
        groups = self._without_thinking(len(self.history))
        return self.target.format.join(self._given, self._given_system, self._replaced(groups)) if groups else None

    def _replaced(self, groups: dict[int, list[Json]]) -> list[Json]:
        messages = list(self.history.messages)
        for index in sorted(groups, reverse=True):
            messages[index : index + 1] = groups[index]
        return messages

    def drop_thinking(self) -> None:
        """Leave all thinking out of `body`."""
        self._thinking_from = len(self.history)
        self._groups = self._rewrite_messages()

    def remember(self, response: HttpResponse, *, as_given: bool, without_thinking: bool) -> None:
        """Keep what the model was told, for the request that continues this one."""
        api = self.target.format
        if without_thinking:
            remember_refused(api, self.target.owner, self.history.messages)
        if self._pin is None or self._text is None:
            return
        if as_given:
            pin = first_pin(api, self._given_system, self._text, self.history, self.tools.hash)
            remember(self._caller, pin, None, response)
        else:
            remember(self._caller, self._pin, self.link, response)
