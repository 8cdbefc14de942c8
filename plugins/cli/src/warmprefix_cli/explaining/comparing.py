"""Comparing a request with an earlier one: what the cache can share, and which differences are faults.

These are none: a moved marker, a change after the last marker, a deferred tool, the same text cut into other blocks,
and a note that `pin_system` has moved.
"""

from bisect import bisect_left
from functools import lru_cache
from typing import NamedTuple

from warmprefix_record import Piece

from ..providers import format_for
from .differences import Difference, find_differences, first_difference, shared_length
from .pieces import in_section, is_models
from .seen import Seen


class _View(NamedTuple):
    """The pieces of a request that are compared."""

    pieces: list[Piece]
    positions: list[int]
    """Where each begins among all its pieces, and then where the last ends."""

    @classmethod
    def of(cls, placed: list[tuple[int, Piece]], end: int) -> "_View":
        return cls([piece for _, piece in placed], [*(position for position, _ in placed), end])

    def position(self, count: int) -> int:
        return self.positions[min(count, len(self.pieces))]


def instructions_of(seen: Seen) -> Piece | None:
    """The system text that is given beside the messages, on an API that also takes it among them."""
    if not _takes_instructions(seen) or not seen.messages:
        return None
    system = in_section(seen.preamble, "system")
    # A leading developer message takes up a number in the input, and `instructions` do not.
    return system[0] if len(system) > seen.messages[0].index else None


def _takes_instructions(seen: Seen) -> bool:
    return "instructions" in format_for(seen.call.api, seen.call.model).system_fields


def shared_pieces(old: Seen, new: Seen) -> int:
    """How many of the old request's pieces the new one repeats, as the cache sees them."""
    if new.call.continues is None:
        return shared_length(old.pieces, new.pieces)
    was = _beside_thread(old, new)
    shared, location = first_difference(was.pieces, _beside_thread(new, new).pieces)
    return was.position(shared) if location else len(old.pieces)


def kept_pieces(old: Seen, new: Seen) -> int:
    """How many of its pieces the old request had already sent, in one spelling or another."""
    if new.repeats(old):
        return len(new.pieces)
    return new.last_turn if new.turns else new.first_message


def differences_between(old: Seen, new: Seen) -> list[Difference]:
    if new.call.continues is None:
        was, now = _cut_alike(old, new), _cut_alike(new, old)
    else:
        was, now = _beside_thread(old, new), _beside_thread(new, new)
    kept = bisect_left(now.positions, kept_pieces(old, new))
    found = []
    for each in find_differences(was.pieces, now.pieces, kept):
        old_position = was.position(each.old_position)
        index = each.index_in_body
        if old.notes and each.section == "messages":
            index = old.pieces[min(old_position, len(old.pieces) - 1)].index
        new_position = now.position(each.new_position)
        found.append(each._replace(index_in_body=index, old_position=old_position, new_position=new_position))

    def is_another_question(difference: Difference) -> bool:
        """On the same history: a fork, an edit, a side call or the next one-shot request."""
        if difference.section != "messages" or difference.cause == "history_reserialised":
            return False
        return difference.new_position > new.last_turn or (not new.turns and difference is not found[0])

    return [each for each in found if not is_another_question(each) and not _follows_moved_note(each, old, new)]


def is_recut(old: Seen, new: Seen) -> bool:
    """Whether the two part where the same text is cut in another way."""
    if new.call.continues is not None or not (old.uncut or new.uncut):
        return False
    was = _cut_alike(old, new)
    same_text = was.position(shared_length(was.pieces, _cut_alike(new, old).pieces))
    return same_text > shared_pieces(old, new)


def is_after_last_marker(difference: Difference, previous: Seen) -> bool:
    """A marker was put before what changes, which is as it should be."""
    markers = dict(previous.call.markers or ())
    position = difference.old_position
    last = max(markers, default=0)
    if position in markers and difference.cause == "tail_dropped":
        last = position  # Only OpenAI's automatic marker follows.
    return 0 < last <= position and previous.pieces[last - 1].section == difference.section


def has_inner_marker(seen: Seen, position: int) -> bool:
    """Whether the piece there has a marker that may stand before its end."""
    is_marked = position + 1 in dict(seen.call.markers or ())
    return is_marked and any((text.start, text.end) == (position, position + 1) for text in seen.uncut)


@lru_cache(maxsize=2)  # Each pair is asked for twice.
def _cut_alike(seen: Seen, other: Seen) -> _View:
    """Each text that both requests have is one piece, and notes are left out."""
    if not seen.uncut:
        return _View(seen.pieces, list(range(len(seen.pieces) + 1)))
    theirs = {piece.hash for piece in other.wording}
    notes = set(seen.notes)
    placed = seen.placed([text for text in seen.uncut if text.piece.hash in theirs or text.start in notes])
    kept = [(position, piece) for position, piece in placed if piece.size or position not in notes]

    # A note that is a message of its own has moved up the numbers of those behind it.
    numbers = {piece.index for piece in seen.messages}
    gone = sorted(numbers - {piece.index for _, piece in kept if piece.section == "messages"})
    for count, (position, piece) in enumerate(kept if gone else ()):
        if piece.index > gone[0] and piece.section == "messages":
            kept[count] = position, piece._replace(index=piece.index - bisect_left(gone, piece.index))
    return _View.of(kept, len(seen.pieces))


def _beside_thread(seen: Seen, continuing: Seen) -> _View:
    """Where the server holds the history, only what each request must give anew can differ."""
    if _takes_instructions(continuing):
        instructions = instructions_of(seen)
        given = [piece for piece in seen.preamble if piece.section != "system" or piece is instructions]
    else:
        # A message thread also holds the tools and the system text.
        sections = {piece.section for piece in continuing.preamble}
        given = [piece for piece in seen.preamble if piece.section in sections]
    wanted = set(given)
    return _View.of([(at, piece) for at, piece in enumerate(seen.preamble) if piece in wanted], seen.first_message)


def _follows_moved_note(difference: Difference, old: Seen, new: Seen) -> bool:
    """A note that has changed leaves its place, and may take the model's later thinking along. Neither is a fault."""
    standing = {new.pieces[position].hash for position in new.notes}
    moved = [position for position in old.notes if old.pieces[position].hash not in standing]
    if not moved or difference.old_position < moved[0]:
        return False
    behind = [piece for position, piece in old.placed(old.uncut) if position >= moved[0] and piece.size]
    said = {piece.hash for piece in in_section(behind, "messages") if not is_models(piece)}
    return difference.section == "messages" and said <= {piece.hash for piece in new.wording}
