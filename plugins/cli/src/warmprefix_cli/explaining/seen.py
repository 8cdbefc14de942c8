"""A request that later ones may follow, and the keys under which they can find it."""

import pickle
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from warmprefix_record import Call, Piece, Uncut

from .pieces import first_message, in_section

_TURN_BEGINS = b"\0\1"


@dataclass(eq=False, slots=True)
class Seen:
    """A request, and what later ones need to know of it."""

    number: int
    call: Call
    first_message: int
    last_turn: int
    """Where the model's last turn begins among the pieces; their count if it has none."""
    turns: int
    packed_body: bytes | None = None

    # What it left in the cache.
    tokens: int = 0
    """Of its prefix, which is all of it but for instructions that the model puts last."""
    cached: int = 0
    entries: dict[int, int] = field(default_factory=dict)
    """The lifetime of each entry within it, by the count of pieces that the entry holds."""
    marked_ends: set[int] = field(default_factory=set)
    """Where there would be entries, had its conversation's tools, system text and settings stayed the same."""
    could_have_read: int = 0
    """With every cause fixed."""
    late_instructions: Piece | None = None

    # How it is linked.
    successor: "Seen | None" = None
    twins: int = 0
    """How many equal requests came just before it. Each may be another conversation's, and go on."""
    cut_back: bool = False
    extended: bool = False
    keys: list[Hashable] = field(default_factory=list)
    guessed_followers: list[int] = field(default_factory=list)
    """Later requests that were linked to this one on a guess. It was wrong if this one's line goes on."""
    guessed_one_shots: list[int] = field(default_factory=list)
    """Later requests that took its tools and system text for one-off ones."""
    taken_for_one_shot: bool = False

    # What it takes to remember it.
    own_pieces: int = 0
    """How many of its pieces no earlier request that is remembered holds too."""
    shared_pieces: int = 0
    heir: "Seen | None" = None
    """The latest request to share its pieces, which stay in memory when it is forgotten."""

    @classmethod
    def of(cls, number: int, call: Call) -> "Seen":
        pieces = call.pieces
        start = first_message(pieces)
        # A byte for each piece of the history, since bytes are quick to search.
        speakers = b"\0" + bytes([piece.label == "model" for piece in pieces[start:]])
        turns = speakers.count(_TURN_BEGINS)
        last_turn = start + speakers.rindex(_TURN_BEGINS) if turns else len(pieces)
        return cls(number, call, start, last_turn, turns)

    @property
    def followed(self) -> bool:
        return self.successor is not None

    @property
    def pieces(self) -> list[Piece]:
        return self.call.pieces

    @property
    def preamble(self) -> list[Piece]:
        """Its tools, system text and settings."""
        return self.pieces[: self.first_message]

    @property
    def messages(self) -> list[Piece]:
        return self.pieces[self.first_message :]

    @property
    def uncut(self) -> list[Uncut]:
        return [text for text in self.call.uncut if text.start < text.end <= len(self.pieces)]

    @property
    def notes(self) -> list[int]:
        return [at for at in self.call.notes if at < len(self.pieces)]

    @property
    def wording(self) -> list[Piece]:
        """Its pieces as they would be without cuts and notes."""
        if not self.call.uncut:
            return self.pieces
        return [piece for _, piece in self.placed(self.uncut) if piece.size]

    def placed(self, texts: list[Uncut]) -> list[tuple[int, Piece]]:
        """Its pieces with their positions, where each of `texts` stands for those that it was cut into."""
        by_position = dict(enumerate(self.pieces))
        for text in texts:
            by_position[text.start] = text.piece
            for position in range(text.start + 1, text.end):
                by_position.pop(position, None)
        return list(by_position.items())

    def seconds_since(self, time: float | None) -> float:
        """0 where the log has no times."""
        if time is None or self.call.time is None:
            return 0
        return self.call.time - time

    def began_before(self, time: float | None) -> bool:
        """A proxy learns of requests as they end, so it may know one that began after this."""
        return self.seconds_since(time) < 0

    @property
    def body(self) -> Any:
        return pickle.loads(self.packed_body) if self.packed_body else None

    def repeats(self, previous: "Seen") -> bool:
        """Whether both end alike, from the model's last turn on: a retry, and no new step."""
        return self.turns <= previous.turns and self._ending() == previous._ending()

    def has_account_of(self, other: "Seen") -> bool:
        """True where the log does not say. Two accounts may share a cache, so False proves nothing."""
        accounts = {self.call.account, other.call.account}
        return None in accounts or len(accounts) == 1

    def is_sibling_of(self, other: "Seen") -> bool:
        """Whether both only open alike, perhaps with the same examples. A retried step is no sibling."""
        if not self.turns:
            return self.call.continues is None
        mine, theirs = ([piece.gist for piece in seen.messages[:-1]] for seen in (self, other))
        return mine == theirs and not self.repeats(other)

    def _ending(self) -> list[int]:
        if not self.turns:
            return [piece.gist for piece in self.wording[-1:]]
        if not self.call.uncut:
            return [piece.gist for piece in self.pieces[self.last_turn :] if piece.size]
        return [piece.gist for at, piece in self.placed(self.uncut) if at >= self.last_turn and piece.size]


class Keys:
    """Hashes of the parts of a request. `space` keeps apart those that must never be compared.

    Requests with the same `cache` can read each other's entries.
    """

    def __init__(self, seen: Seen, space: int, cache: int) -> None:
        self._space = space
        wording = seen.wording
        start = first_message(wording)
        self.preamble = [space, *_chained(space, wording[:start])][-1]
        spellings = [wording[start:]]
        if seen.messages not in spellings:
            spellings.append(seen.messages)
        self.history = [_chained(space + 1, messages) for messages in spellings]
        """For each spelling of the history, one for each message: of the messages up to its end."""
        self._has_entries = seen.call.markers is not None and seen.call.continues is None
        self._entries = _chained(hash((cache, "entry")), seen.preamble)
        self._before_history = self._entries[-1] if self._entries else cache
        self.opening = [hash((self.preamble, "opening", end)) for end in seen.call.opening_ends]
        """Of how its first message begins and ends."""
        self.opener = ("opener", self.preamble)
        tools = frozenset(piece.gist for piece in in_section(seen.preamble, "tools"))
        self.similar_preamble = [hash((space, tools, end)) for end in seen.call.system_ends or [0]]
        """Of its tools in any order, with how its system text begins or ends."""

    def anchor(self, piece: Piece) -> int:
        return hash((self._space, piece.gist))

    def whole(self, history: int) -> int:
        """One of `history`, with the preamble."""
        return self.preamble ^ history

    @property
    def entry_ends(self) -> range:
        """The counts of pieces that an entry may hold."""
        if not self._has_entries:
            return range(0)
        return range(1, len(self._entries) + len(self.history[-1]) + 1)

    def entry(self, end: int) -> int:
        """Of its first so many pieces, as the cache sees them."""
        if end <= len(self._entries):
            return self._entries[end - 1]
        return self._before_history ^ self.history[-1][end - len(self._entries) - 1]


def _chained(key: int, pieces: list[Piece]) -> list[int]:
    return [key := hash((key, piece.hash, piece.size)) for piece in pieces]
