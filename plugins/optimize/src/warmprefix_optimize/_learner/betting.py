"""Whether a place is worth an entry, and of which lifetime."""

from typing import NamedTuple

from .habits import ENDS, Habits, Kind
from .outline import Place
from .terms import Terms
from .trails import Entry, Past

_RELUCTANCE_TO_LENGTHEN = 1.0  # About one pause's worth of evidence.
_RELUCTANCE_TO_SHORTEN = 0.1  # There is no way back before the next miss.
_ODDS_OF_CONTINUING = 0.9
_EARLY_SECONDS = 60
_EARLY_ODDS = 0.5


class Bet(NamedTuple):
    odds: float
    """That an entry of this lifetime is read."""
    seconds: int
    pays: bool
    is_shared: bool = False


class Betting(NamedTuple):
    """All that one request's bets depend on."""

    past: Past
    habits: Habits
    terms: Terms
    candidates: dict[Place, list[Kind]]
    last_own_marker: Place | None
    read: Entry | None
    now: float

    def on(self, place: Place) -> Bet:
        """The cheapest way to send such a prefix each time. Sent plain, a token costs 1.

        Written, it costs the price of a read when an entry awaits it, and that of a write when none does.
        """
        terms, kinds = self.terms, self.candidates[place]
        is_shared = any(kind.is_shared for kind in kinds)
        present = max(self.read.seconds, terms.shortest) if self.read else terms.shortest
        can_lengthen = self.read is None or terms.outlives_read
        options = []
        for kind in kinds:
            waits = self.habits.waits(kind, is_shared=is_shared)
            for seconds, write_price in terms.write_prices.items():
                if seconds > present and not can_lengthen:
                    continue
                odds = self._odds(place, kind) * waits.share_within(seconds)
                cost = write_price - odds * (write_price - terms.read_price)
                pays = cost < 1
                if seconds > present:
                    # One pause among many quick waits is no reason to pay for a longer lifetime.
                    cost += _RELUCTANCE_TO_LENGTHEN * waits.share_within(present) / waits.weight
                if seconds < present and self.past.is_continued:
                    cost += _RELUCTANCE_TO_SHORTEN
                options.append((not pays, cost, Bet(odds, seconds, pays, is_shared)))
        return min(options)[-1]

    def _odds(self, place: Place, kind: Kind) -> float:
        """That the place comes back at all."""
        outline = self.past.outline
        odds = self.habits.odds(kind, is_trusted=self._is_trusted(place, kind))
        if kind in ENDS and outline.will_be_continued:
            return max(odds, _ODDS_OF_CONTINUING)
        if kind in ENDS and self.habits.is_too_early(kind) and self._is_trusted(place, kind):
            return max(odds, _EARLY_ODDS)
        if kind is Kind.FIRST_END and outline.is_agent and self.now - self.habits.began < _EARLY_SECONDS:
            return max(odds, _EARLY_ODDS)  # Many agents may start at once, before any has taken its second step.
        return odds

    def _is_trusted(self, place: Place, kind: Kind) -> bool:
        """Whether a place is written before its kind has been seen to come back."""
        past, own = self.past, self.last_own_marker
        if kind in ENDS and past.tail and not past.is_continued:
            return False  # The last request like this one lost its end.
        is_in_tail = any(other < place and Kind.BEFORE_TAIL in kinds for other, kinds in self.candidates.items())
        if kind is Kind.BEFORE_LAST_MESSAGE and is_in_tail:
            return False
        if own is None or place <= own:
            return True
        # What a caller with markers has left unmarked may well be what never repeats. But an agent's history does.
        return past.outline.has_tools and own.block < past.outline.system_end
