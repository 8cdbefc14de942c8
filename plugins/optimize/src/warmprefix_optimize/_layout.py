"""The way between a prompt's JSON and the learner: from its parts to an outline, and from a plan back to its parts."""

import re
from bisect import bisect_right
from collections import defaultdict
from itertools import accumulate, chain, pairwise
from operator import attrgetter

from warmprefix.toolkit import Marking, Segment, System, digest

from ._learner import Block, Outline, Place, Plan
from ._prompt import Prompt
from ._reading import NO_PART, Item, fixed_item
from ._target import Json, usual_seconds

_TOOLS = 1
_SYSTEM = 3
_NAMING_CHARACTERS = 200
_DIGITS = re.compile(r"\d+")
_LONGEST_FLAG_BYTES = 200
_UNKNOWN_HELD_BYTES = 20_000


class Layout:
    """The prompt as a row of items in cache order: the tools and each message, with settings between the sections."""

    def __init__(self, prompt: Prompt) -> None:
        self._prompt = prompt
        self._api = prompt.target.format
        self._system = self._api.system_messages(prompt.system)
        self._texts: dict[int, bytes] = {}

        head, tail = (self._held_head(), []) if prompt.storage.continues else self._head_and_tail()
        self._history_start = len(head)
        self._items = [*head, *prompt.history.items, *tail]
        blocks = list(map(attrgetter("blocks"), self._items))
        self._starts = list(accumulate(map(len, blocks), initial=0))
        self.outline = self._outline(list(chain.from_iterable(blocks)))

    # From the prompt to the outline.

    def _head_and_tail(self) -> tuple[list[Item], list[Item]]:
        prompt = self._prompt
        system, tail = prompt.reader.messages(self._system), []
        if not self._api.profile.caches_instructions:
            count = len(prompt.system.fields)
            tail = [fixed_item(item.hash, sum(block.size for block in item.blocks)) for item in system[:count]]
            system[:count] = [Item(b"", (), ())] * count
        first, before_system, before_history = self._settings()
        return [first, prompt.reader.tools(prompt.tools.items), before_system, *system, before_history], tail

    def _settings(self) -> list[Item]:
        """Those before the tools, the system text and the history. The format's segments of a stub show them."""
        api, prompt = self._api, self._prompt
        stubs = [api.with_parts(message, [api.text_part(".")]) for message in self._system]
        stub = api.with_tools(prompt.body(), prompt.tools.items[:1])
        settings: list[list[Segment]] = [[], [], []]
        passed = 0
        for segment in api.segments(api.join(stub, api.with_system_messages(prompt.system, stubs), [])):
            if segment.section != "settings":
                passed = 1 if segment.section == "tools" else 2
            elif next(iter(segment.value)) in api.routing_settings:
                settings[0].append(segment)
            else:
                settings[passed].append(segment)
        return [_settings_item(prompt.target.owner, segments) for segments in settings]

    def _held_head(self) -> list[Item]:
        storage = self._prompt.storage
        size, reply_size = (storage.held.size, storage.held.reply_size) if storage.held else (_UNKNOWN_HELD_BYTES, 0)
        name = repr((self._prompt.target.owner, storage.continues, storage.held)).encode()
        return [fixed_item(name, size), fixed_item(b"reply", reply_size)]

    def _outline(self, blocks: list[Block]) -> Outline:
        prompt, api = self._prompt, self._api
        history, held = prompt.history, prompt.storage.held
        family = digest(prompt.target.owner, prompt.tools.hash)
        note_starts = self._note_starts()
        outline = Outline(
            blocks=blocks,
            text_of=self._text_of,
            family=family,
            program=digest(family, self._first_line()),
            previous_end=self._block_of(next(history.reply_starts(), 0)),
            last_message_start=self._block_of(max(len(history) - 1, 0)),
            note_starts=note_starts,
            ends_with_note=any(messages.stop == len(history) for _, messages in prompt.note_carriers),
            may_bind_thinking=api.profile.binds_thinking,
            has_thinking=any(map(attrgetter("has_thinking"), history.items)),
            has_tools=bool(prompt.tools.items),
            is_agent=len(prompt.tools.items) >= (1 if prompt.pins else 2),  # A single tool is often an output schema.
            will_be_continued=prompt.storage.will_be_continued,
        )
        if prompt.storage.continues:
            outline.held_key = held.key if held else outline.key_of(0)
        else:
            outline.tools_end, outline.system_end = self._starts[_TOOLS + 1], self._block_of(0)
        if held:
            outline.family, outline.program = held.family, held.program
        return outline

    def _block_of(self, message: int) -> int:
        """The first block of a message of the history."""
        return self._starts[self._history_start + message]

    def _first_line(self) -> str:
        """Without digits, so that a clock does not make each request a new program."""
        for message in self._system:
            for part in self._api.parts(message):
                line = self._api.text_of(part).lstrip()[:_NAMING_CHARACTERS].partition("\n")[0]
                return _DIGITS.sub("", line)
        return ""

    def _note_starts(self) -> tuple[int, ...]:
        prompt = self._prompt
        system_end = self._starts[self._history_start - 1]
        starts = list(range(system_end - prompt.notes_in_system, system_end))
        for index, messages in prompt.note_carriers:
            given = [block.hash for block in prompt.given_items[index].blocks]
            sent = [
                block.hash for item in prompt.history.items[messages.start : messages.stop] for block in item.blocks
            ]
            first = self._block_of(messages.start)
            starts += [first + number for number, each in enumerate(sent) if each not in given[number : number + 1]]
        return tuple(starts)

    def _locate(self, block: int) -> tuple[int, int]:
        """Its item, and its part in that."""
        item = bisect_right(self._starts, block) - 1
        return item, self._items[item].parts[block - self._starts[item]]

    def _message(self, item: int) -> Json:
        if item >= self._history_start:
            return self._prompt.history.messages[item - self._history_start]
        return self._system[item - _SYSTEM]

    def _text_of(self, block: int) -> bytes:
        if block not in self._texts:
            item, part = self._locate(block)
            self._texts[block] = self._api.parts(self._message(item))[part][self._api.text_fields[0]].encode()
        return self._texts[block]

    def forget_texts(self) -> None:
        """They are two more copies of the prompt, which each waiting request would hold."""
        self._texts.clear()
        self.outline.forget_lines()

    # From the plan to the body.

    def marked(self, body: Json, plan: Plan, marking: Marking) -> Json:
        """`body` is the prompt's."""
        api, prompt = self._api, self._prompt
        changes: dict[int, dict[int, dict[Place, int]]] = defaultdict(lambda: defaultdict(dict))
        for place, seconds in sorted((dict.fromkeys(plan.cuts, 0) | self._new_markers(plan, marking)).items()):
            item, part = self._locate(place.block)
            if part != NO_PART:
                changes[item][part][place] = seconds

        system, history = list(self._system), list(prompt.history.messages)
        for item, places in changes.items():
            if item == _TOOLS and not prompt.storage.continues:
                body = api.with_tools(body, self._marked_parts(prompt.tools.items, places, marking))
                continue
            message = self._message(item)
            message = api.with_parts(message, self._marked_parts(api.parts(message), places, marking))
            if item >= self._history_start:
                history[item - self._history_start] = message
            else:
                system[item - _SYSTEM] = message
        if changes:
            rewritten: System = prompt.system
            if system != self._system:
                rewritten = api.with_system_messages(prompt.system, system)
            body = api.join(body, rewritten, history)
        return marking.finish(body, plan.end_seconds)

    def _new_markers(self, plan: Plan, marking: Marking) -> dict[Place, int]:
        """Ours, and those of the caller's that are lengthened. The end may be the server's to mark."""
        markers = {}
        for place, seconds in plan.markers.items():
            own = self.outline.blocks[place.block].markers if not self.outline.is_cut(place) else ()
            is_lengthened = own[-1:] == (0,) and seconds > usual_seconds(self._api)
            is_left_to_server = place == self.outline.end and (marking.marks_end or marking.end_marker is not None)
            if is_lengthened or not (own or is_left_to_server):
                markers[place] = seconds
        return markers

    def _marked_parts(self, parts: list[Json], changes: dict[int, dict[Place, int]], marking: Marking) -> list[Json]:
        """A change is a marker of so many seconds, or with 0 a mere cut."""
        marked = list(parts)
        for index in sorted(changes, reverse=True):  # From the last, since each moves those behind it.
            block = next(iter(changes[index])).block
            ends = changes[index] | {self.outline.end_of(block): changes[index].get(self.outline.end_of(block), 0)}
            pieces = []
            for piece, seconds in zip(self._cut(parts[index], list(ends)), ends.values(), strict=True):
                pieces += marking.marked(piece, seconds) if seconds else [piece]
            # A marker of the caller's that is an item of its own gives way to the longer one.
            is_replaced = seconds and any(map(self._api.is_marker, parts[index + 1 : index + 2]))
            marked[index : index + (2 if is_replaced else 1)] = pieces
        return marked

    def _cut(self, part: Json, ends: list[Place]) -> list[Json]:
        """The last piece keeps the part's other fields, such as the caller's marker."""
        if len(ends) == 1:
            return [part]
        text = self._text_of(ends[0].block)
        *texts, last = (text[start:end].decode() for start, end in pairwise([0, *(end.offset for end in ends)]))
        return [*map(self._api.text_part, texts), part | {self._api.text_fields[0]: last}]


def _settings_item(owner: int, segments: list[Segment]) -> Item:
    """Only a long setting, such as an output schema, is text that the model reads."""
    size = sum(segment.size for segment in segments if segment.size > _LONGEST_FLAG_BYTES)
    return fixed_item(repr([owner, *(segment.hash for segment in segments)]).encode(), size)
