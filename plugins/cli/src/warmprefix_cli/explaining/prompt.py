"""One request's prompt, in tokens: how large it is, how far it is marked, and what it shares with another."""

from typing import NamedTuple

from warmprefix import Usage

from ..providers import profile_of
from .comparing import shared_pieces
from .findings import Pause, Tokens
from .ruler import Ruler
from .seen import Seen

_SURELY_ABOVE = 1.25  # A share of the bytes gives only roughly a share of the tokens.
_HOUR = 3600


class Reuse(NamedTuple):
    """What a request has in common with an earlier one, in tokens."""

    earlier: Seen | None = None
    repeated: int = 0
    readable: int = 0
    """The part of that which had an entry."""
    pause: Pause | None = None

    @property
    def expired(self) -> bool:
        return self.pause is not None and self.pause.outlasted_entry


class Prompt:
    def __init__(self, seen: Seen, *, shows_wire: bool) -> None:
        call = seen.call
        self.seen = seen
        self.shows_wire = shows_wire
        self.profile = profile_of(call.model, call.api if shows_wire else None)
        self.markers = dict(call.markers or ())
        last_marker = max(self.markers, default=0)
        self.lifetime = self.markers.get(last_marker, call.lifetime)
        # Keeping a prompt for longer is a matter of retention, and not only of price.
        offered = [lifetime.seconds for lifetime in self.profile.lifetimes if lifetime.seconds <= _HOUR]
        self.longest_lifetime = max([self.lifetime, *self.markers.values(), *offered])

        self.billed = None
        """Of every pass that the model made over the prompt. None if the log has no usage."""
        self.tokens = None
        """Of the first pass."""
        if call.usage and call.usage.input_observed:
            self.billed = Tokens.of(call.usage, self.lifetime)
            self.tokens = self._first_pass(call.usage)
        self.ruler = Ruler(seen, self.tokens.input if self.tokens else None)
        self.marked = self.ruler.prefix if call.markers is None else self.ruler.to_piece(last_marker)

    def _first_pass(self, usage: Usage) -> Tokens:
        reported = self.seen.call.prompt_usage
        if reported and reported.input_observed:
            return Tokens.of(reported, self.lifetime)
        return Tokens.of_first_pass(usage, self.lifetime, lambda: Ruler(self.seen, None).total)

    def if_long_enough(self, tokens: int) -> int:
        return tokens if tokens >= self.profile.min_cache_tokens else 0

    def if_surely_long_enough(self, tokens: int) -> int:
        return tokens if tokens >= _SURELY_ABOVE * self.profile.min_cache_tokens else 0

    def reuse(self, other: Seen) -> Reuse:
        call = self.seen.call
        shared = shared_pieces(other, self.seen)
        entries = {shared: other.call.lifetime} if call.markers is None else other.entries
        end = max((end for end in entries if end <= shared), default=0)
        readable = min(self._tokens_shared(other, end), other.cached)
        if other.call.stored_cache and not call.stored_cache:
            readable = 0  # A request on a stored cache leaves no implicit entry.
        pause = self.pause_since(other, entries[end], readable) if readable and end in entries else None
        return Reuse(other, self._tokens_shared(other, shared), readable, pause)

    def _tokens_shared(self, other: Seen, piece_count: int) -> int:
        if piece_count == len(other.pieces):
            return min(other.tokens, self.ruler.prefix)
        if self.seen.call.continues is not None:
            return 0
        return self.if_surely_long_enough(min(self.ruler.to_piece(piece_count), other.tokens))

    def pause_since(self, other: Seen, lifetime: int, readable: int) -> Pause | None:
        call = self.seen.call
        if call.time is None or other.call.time is None or call.stored_cache:
            return None
        return Pause(call.time - other.call.time, lifetime, readable)

    def estimate(self, reuse: Reuse) -> Tokens:
        marked = self.if_long_enough(self.marked)
        read = 0 if reuse.expired else min(reuse.readable, marked)
        written = {self.lifetime: marked - read} if self.markers and marked > read else {}
        # A bare body may never have been sent, but a response without usage has a bill that is not known.
        was_posted = self.seen.call.usage is not None
        return Tokens(self.ruler.total, read, written, lacks_output=was_posted, lacks_input=was_posted)
