"""Finding the earlier request that each one follows, in a log that does not name its conversations.

Each request leaves a few keys in an index, and looks up keys of its own, so the work is linear in the log.
"""

import pickle
from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from itertools import compress, count, islice
from operator import eq, not_
from typing import NamedTuple

from .limits import Limits
from .pieces import content_bytes, in_section
from .seen import Keys, Seen

# About what Python spends on each, index keys included.
_REQUEST_BYTES = 7000
_PIECE_BYTES = 350
_POINTER_BYTES = 8
_CANDIDATES = 8
_MOST_AT_ONCE = 300  # Requests that are under way together.
_SIMILAR_SIZE = 0.8
_TURNS_AT_ONCE = 3  # A framework may add calls of its own behind the model's.


class Link(NamedTuple):
    previous: Seen | None
    """The request that this one follows; None if it opens a conversation."""
    intact: Seen | None
    """Another request whose start this one repeats."""
    guessed: bool = False
    holder: Seen | None = None
    """The latest request to have marked the longest start of this one that any has."""

    @property
    def others(self) -> list[Seen]:
        return list(dict.fromkeys(filter(None, [self.intact, self.holder])))


class _Weighed(NamedTuple):
    seen: Seen
    size: int


class Linker:
    """It adds to `withdrawn` the requests whose guessed link proves wrong."""

    def __init__(self, withdrawn: set[int], limits: Limits) -> None:
        self._withdrawn = withdrawn
        self._limits = limits
        self._index: dict[Hashable, Seen] = {}
        self._remembered: deque[Seen] = deque()
        self._remembered_bytes = 0
        self._with_body: deque[_Weighed] = deque()
        self._body_bytes = 0

    def add(self, seen: Seen, scope: str, cache: int) -> Link:
        """Requests with the same `cache` can read each other's entries."""
        keys = Keys(seen, hash((scope, seen.call.api)), cache)
        holder = next(self._found(seen, map(keys.entry, reversed(keys.entry_ends))), None)
        link = self._link(seen, keys)._replace(holder=holder)
        previous = link.previous
        if previous and seen.turns > previous.turns:
            # It went on, so it was no one-shot request.
            self._withdraw(previous.guessed_one_shots)
            if previous.taken_for_one_shot:
                self._withdrawn.add(previous.number)
        marked = [keys.entry(end) for end, _ in seen.call.markers or () if end in keys.entry_ends]
        seen.keys = [*_keys_to_leave(seen, keys), *marked]
        self._remember(seen, previous)
        return link

    def _link(self, seen: Seen, keys: Keys) -> Link:
        same_preamble = self._earlier(seen, keys.preamble)
        if same_preamble:
            self._withdraw(same_preamble.guessed_one_shots)
        if seen.call.continues is not None:
            return Link(self._index.get(("reply", seen.call.continues)), None)

        # Whatever left a key of the whole left one of its history too.
        extended = self._longest_first(seen, map(keys.whole, self._known_histories(keys)))
        previous = _directly_before(seen, extended)
        if previous:
            return self._link_extension(seen, previous)

        intact = extended[0] if extended else same_preamble
        link = None
        if seen.turns:
            link = self._link_changed_step(seen, keys, extended, intact)
        elif not extended:
            link = self._link_changed_opening(seen, keys, intact)
        return link or Link(None, intact)

    def _link_extension(self, seen: Seen, previous: Seen) -> Link:
        if previous.successor and previous.successor.number in previous.guessed_followers:
            previous.successor = None
        latest = _cut_back_from(seen, previous)
        if latest:
            seen.cut_back = True
            return _guess(seen, latest, previous)
        previous.extended = len(previous.wording) < len(seen.wording)
        if not previous.extended and not previous.followed:
            seen.twins = previous.twins + 1
        self._withdraw(previous.guessed_followers)
        return Link(previous, None)

    def _link_changed_step(self, seen: Seen, keys: Keys, extended: list[Seen], intact: Seen | None) -> Link | None:
        same_history = self._longest_first(seen, self._known_histories(keys))
        previous = _directly_before(seen, same_history)
        if previous:
            return Link(previous, intact)
        for longest in same_history[:1]:
            if longest not in extended and not longest.followed and _is_same_program(seen, longest):
                return _guess(seen, longest, intact)

        most_alike = self._most_alike(seen, keys, extended[:1])
        if most_alike in extended:
            return Link(most_alike, None)
        if most_alike:
            return _guess(seen, most_alike, intact)

        if seen.turns <= _TURNS_AT_ONCE:
            # Its first message changed, so it shares none with the request that opened the conversation.
            any_opener = [keys.opener] if seen.turns == 1 else []
            for opener in self._found(seen, [*keys.opening, *any_opener]):
                if not opener.turns and not opener.followed:
                    return _guess(seen, opener, intact)
        return None

    def _link_changed_opening(self, seen: Seen, keys: Keys, same_preamble: Seen | None) -> Link | None:
        for twin in self._found(seen, _last_of_each(keys.history)):
            if not twin.followed and (_same(seen, twin, "tools") or _same(seen, twin, "system")):
                return _guess(seen, twin, same_preamble)
        if same_preamble:
            return None
        for similar in self._found(seen, keys.similar_preamble):
            if not similar.turns and not similar.followed and _varies_preamble(seen, similar):
                # One-shot requests with, say, the time in their system text; unless either goes on.
                similar.guessed_one_shots.append(seen.number)
                seen.taken_for_one_shot = True
                return Link(similar, None, guessed=True)
        return None

    def _most_alike(self, seen: Seen, keys: Keys, extended: list[Seen]) -> Seen | None:
        """The request that holds most of the history which this one should have kept."""
        sizes = {piece.gist: piece.size for piece in seen.pieces[seen.first_message : seen.last_turn]}
        anchored = self._found(seen, map(keys.anchor, reversed(seen.messages)))
        open_ended = dict.fromkeys(other for other in anchored if not other.extended)
        ranks = {}
        for other in [*extended, *islice(open_ended, _CANDIDATES)]:
            kept = sizes.keys() & {piece.gist for piece in other.messages}
            half_the_pieces = 2 * len(kept) >= len(sizes)
            half_the_bytes = 2 * sum(sizes[gist] for gist in kept) >= sum(sizes.values())
            if other in extended or (kept and (half_the_pieces or half_the_bytes or _leaps_from(seen, other, kept))):
                ranks[other] = (len(kept), not other.followed, other in extended, other.number)
        return max(ranks, key=lambda other: ranks[other], default=None)

    def _found(self, seen: Seen, keys: Iterable[Hashable]) -> Iterator[Seen]:
        known = filter(self._index.__contains__, keys)
        return filter(None, (self._earlier(seen, key) for key in known))

    def _earlier(self, seen: Seen, key: Hashable) -> Seen | None:
        """The latest request to have left the key, of those that had begun when `seen` did."""
        latest = self._index.get(key)
        if latest is None or not seen.began_before(latest.call.time):
            return latest
        recent = islice(reversed(self._remembered), _MOST_AT_ONCE)
        earlier = [other for other in recent if key in other.keys and not seen.began_before(other.call.time)]
        return max(earlier, key=lambda other: (other.call.time or 0, other.number), default=None)

    def _known_histories(self, keys: Keys) -> list[int]:
        return [key for chain in keys.history for key in filter(self._index.__contains__, reversed(chain))]

    def _longest_first(self, seen: Seen, keys: Iterable[int]) -> list[Seen]:
        found = dict.fromkeys(self._found(seen, keys))
        return sorted(found, key=lambda other: -other.turns)

    def _withdraw(self, guesses: list[int]) -> None:
        self._withdrawn.update(guesses)
        guesses.clear()

    def _remember(self, seen: Seen, previous: Seen | None) -> None:
        for key in seen.keys:
            latest = self._index.get(key)
            if latest is None or not seen.began_before(latest.call.time):
                self._index[key] = seen

        if previous:
            _share_pieces(seen, previous)
        seen.own_pieces = len(seen.pieces) - seen.shared_pieces
        size = _size(seen)
        self._remembered.append(seen)
        self._remembered_bytes += size
        while self._remembered_bytes > self._limits.request_bytes and len(self._remembered) > 1:
            self._forget_oldest()
        self._remember_body(seen, size)

    def _forget_oldest(self) -> None:
        oldest = self._remembered.popleft()
        self._remembered_bytes -= _size(oldest)
        if oldest.heir:
            inherited = min(oldest.own_pieces, oldest.heir.shared_pieces)
            oldest.heir.own_pieces += inherited
            self._remembered_bytes += _PIECE_BYTES * inherited
            oldest.heir = None
        for key in oldest.keys:
            if self._index.get(key) is oldest:
                del self._index[key]

    def _remember_body(self, seen: Seen, request_size: int) -> None:
        if seen.call.body is None:
            return
        seen.packed_body = pickle.dumps(seen.call.body)
        seen.call.body = None
        weighed = _Weighed(seen, request_size + len(seen.packed_body))
        self._with_body.append(weighed)
        self._body_bytes += weighed.size
        while self._body_bytes > self._limits.body_bytes and len(self._with_body) > 2:
            oldest = self._with_body.popleft()
            oldest.seen.packed_body = None
            self._body_bytes -= oldest.size


def reach(limits: Limits) -> int:
    """How many requests back a link can lead at most."""
    return limits.request_bytes // _REQUEST_BYTES + 1


def _keys_to_leave(seen: Seen, keys: Keys) -> list[Hashable]:
    left: list[Hashable] = [keys.preamble, ("reply", seen.call.continued_as)]
    if seen.call.continues is not None:
        return left
    messages = seen.messages
    anchors = [*messages[:1], *messages[-3:], *seen.pieces[seen.last_turn : seen.last_turn + 1]]
    histories = _last_of_each(keys.history)
    left += [*histories, *map(keys.whole, histories), *map(keys.anchor, anchors)]
    if not seen.turns:
        left += [*keys.opening, *keys.similar_preamble, keys.opener]
    return left


def _last_of_each(spellings: list[list[int]]) -> list[int]:
    return [chain[-1] for chain in spellings if chain]


def _size(seen: Seen) -> int:
    return _REQUEST_BYTES + _POINTER_BYTES * len(seen.pieces) + _PIECE_BYTES * seen.own_pieces


def _share_pieces(seen: Seen, previous: Seen) -> None:
    """Hold each piece that both have only once in memory."""
    pieces = seen.pieces
    are_equal = list(map(eq, pieces, previous.pieces))
    own = {position: pieces[position] for position in compress(count(), map(not_, are_equal))}
    pieces[: len(are_equal)] = previous.pieces[: len(are_equal)]
    for position, piece in own.items():
        pieces[position] = piece
    seen.shared_pieces = len(are_equal) - len(own)
    previous.heir = seen


def _guess(seen: Seen, previous: Seen, intact: Seen | None) -> Link:
    previous.guessed_followers.append(seen.number)
    return Link(previous, intact, guessed=True)


def _directly_before(seen: Seen, earlier: list[Seen]) -> Seen | None:
    """Of requests whose messages this one extends, longest first, one that lacks at most the last model turn."""
    near = [other for other in earlier if seen.turns - other.turns <= 1]
    unfollowed = [other for other in near if not other.followed]
    return next(iter(unfollowed or near), None)


def _leaps_from(seen: Seen, other: Seen, kept: set[int]) -> bool:
    """Several turns on, much of a history is new. Then it must hold the other's end, and half of all that it had."""
    if other.followed or not 1 < seen.turns - other.turns <= _TURNS_AT_ONCE:
        return False
    return other.pieces[-1].gist in kept and 2 * len(kept) >= len(other.messages)


def _cut_back_from(seen: Seen, start: Seen) -> Seen | None:
    """One step on from a request long past: a fork, or else all but the newest step was cut from the history."""
    if not start.followed or seen.turns == start.turns:
        return None
    if start.twins:
        start.twins -= 1
        return None
    latest = start
    while latest.successor:
        latest = latest.successor
    if latest.cut_back or latest.turns > seen.turns:
        return latest
    return None


def _same(one: Seen, other: Seen, section: str) -> bool:
    mine = {piece.gist for piece in in_section(one.preamble, section)}
    theirs = {piece.gist for piece in in_section(other.preamble, section)}
    return mine == theirs


def _is_same_program(one: Seen, other: Seen) -> bool:
    has_like_system = not set(one.call.system_ends).isdisjoint(other.call.system_ends)
    has_tools = bool(in_section(one.preamble, "tools"))
    return has_like_system or _same(one, other, "system") or (has_tools and _same(one, other, "tools"))


def _varies_preamble(one: Seen, other: Seen) -> bool:
    if in_section(one.preamble, "settings") != in_section(other.preamble, "settings"):
        return False
    small, large = sorted(content_bytes(in_section(seen.preamble, "system")) for seen in (one, other))
    return small >= _SIMILAR_SIZE * large
