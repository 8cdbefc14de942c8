"""One request's markers, cuts and lifetimes: what it reads, and what it writes within the budget."""

from collections.abc import Iterable
from itertools import pairwise

from .betting import Bet, Betting
from .habits import Habits, Kind
from .outline import Place
from .terms import Terms
from .trails import Entry, Past

_LEAST_CUT_BYTES = 128
_CUTS_TO_DOUBLE = 16
_MOST_CUTS = 200
# Even a place that always comes back with a deeper one may be wanted alone: by a new conversation, or after an edit.
_ODDS_OF_SHARED_ALONE = 0.15
_ODDS_OF_OTHERS_ALONE = 0.05


class Placing:
    def __init__(
        self, past: Past, habits: Habits, candidates: dict[Place, list[Kind]], terms: Terms, now: float
    ) -> None:
        self._past = past
        self._outline = past.outline
        self._terms = terms
        self._now = now
        self._theirs = self._outline.own_markers()
        end = self._outline.end
        if end and terms.end_marker is not None:
            self._theirs[end] = (*self._theirs.get(end, ()), terms.end_marker)
        self._free = max(terms.budget - sum(map(len, self._theirs.values())), 0)

        # Thinking that was made behind cuts is refused without them, and behind new ones. So those are final.
        self._cuts_are_final = not habits.thinking.allows_cuts(self._outline, now - habits.began)
        self.cuts = past.cuts() if self._outline.has_bound_thinking else ()
        """Where blocks are cut, with or without a marker."""
        self.read: Place | None = None
        self.entry: Entry | None = None
        self._find_read()

        betting = Betting(past, habits, terms, candidates, max(self._theirs, default=None), self.entry, now)
        self._bets = {place: betting.on(place) for place in candidates}
        places = self._pick(self._worth_marking())
        self.cuts = tuple(sorted({*self.cuts, *filter(self._outline.is_cut, places)}))
        self.markers = self._lifetimes(places)
        """The seconds of each marker, the caller's too, in cache order."""

    @property
    def end_seconds(self) -> int:
        """The lifetime that the request's end is worth, or 0."""
        end = self._outline.end
        if end is None:
            return 0
        bet = self._bets[end]
        return self.markers.get(end, bet.seconds if bet.pays and not self._free else 0)

    # What is read.

    def _find_read(self) -> None:
        most_cuts = _MOST_CUTS if self._terms.takes_cuts else 0
        for place, entry in reversed(self._past.entries(self._now).items()):
            cuts = (*entry.cuts, place) if self._outline.is_cut(place) else entry.cuts
            if len(cuts) > most_cuts:
                most_cuts = 0  # A growing block has gathered too many. One miss makes it whole again.
                continue
            if self._cuts_are_final and cuts != tuple(cut for cut in self.cuts if cut <= place):
                continue
            if self._free or self._is_in_reach(place, self._theirs):
                self.read, self.entry = place, entry
                self.cuts = self.cuts or cuts
                return

    def _is_in_reach(self, place: Place, markers: Iterable[Place]) -> bool:
        reach = self._terms.reach
        return any(marker == place or (marker > place and marker.block - place.block < reach) for marker in markers)

    # What is written.

    def _worth_marking(self) -> list[Place]:
        """Up to the deepest place that pays. A marker under that, or under the read, costs nothing."""
        outline = self._outline
        places: list[Place] = []
        for place, bet in self._bets.items():
            needs_cut = outline.is_cut(place) and place not in self.cuts
            if not needs_cut or (bet.pays and self._may_cut(place, places)):
                places.append(place)
        paid = [*(place for place in places if self._bets[place].pays), *self._theirs, self.read]
        if self.read and outline.held_key is not None:
            paid.append(outline.end)  # Nothing is read without a marker, and a held history takes none.
        deepest = max(filter(None, paid), default=None)
        return [place for place in places if deepest and place <= deepest and self._may_mark(place)]

    def _is_held(self, place: Place) -> bool:
        """Whether a marker of ours here would stay in force in later requests, where it cannot be taken back."""
        return self._terms.held_seconds is not None and place.block < self._outline.system_end

    def _may_mark(self, place: Place) -> bool:
        """None is held for a guess, or where it might collide with the caller's own."""
        if not self._is_held(place):
            return True
        is_seen = self._past.seen is not None and place <= self._past.seen
        return is_seen and not self._theirs and self._terms.held_seconds in self._terms.write_prices

    def _may_cut(self, place: Place, earlier: list[Place]) -> bool:
        """Every later request has to repeat a cut, so the more there are, the more a new one must gain."""
        outline = self._outline
        if self._cuts_are_final or not (self._terms.takes_cuts and self._terms.may_cache(outline.size_at(place))):
            return False
        before = max(filter(None, [Place(0, 0), self.read, *earlier]))
        least = _LEAST_CUT_BYTES * (1 + len(self.cuts) / _CUTS_TO_DOUBLE)
        gain = outline.size_at(place) - outline.size_at(before)
        return gain >= least and not outline.is_blank_between(before, place)

    def _pick(self, places: list[Place]) -> set[Place]:
        """As many as the budget allows. Reading comes first, then the deepest write."""
        outline = self._outline
        picked = set(self._theirs)
        budget = len(picked) + self._free
        write = [place for place in places[-1:] if self.read is None or place > self.read]
        reads = [self.read]
        # Another process may have sent the request before this one. A miss there must not write more than is meant.
        unseen = self._past.unseen_end
        if unseen and any(unseen < place for place in (*write, *picked)):
            reads.append(unseen)
        far = [place for place in filter(None, reads) if not self._is_in_reach(place, [*picked, *write])]
        far = [place for place in far if outline.blocks[place.block].takes_marker and self._may_mark(place)]
        for place in (*far[:1], *write, *far[1:]):
            if len(picked) < budget:
                picked.add(place)

        spare = {place for place in places if self._terms.may_cache(outline.size_at(place))} - picked
        while spare and len(picked) < budget:
            best = max(spare, key=lambda place: (self._worth(place, picked), place))
            spare.remove(best)
            picked.add(best)
        return picked

    def _worth(self, place: Place, picked: set[Place]) -> float:
        """The bytes that an entry here saves, for requests that reach no deeper one."""
        size_at, bet = self._outline.size_at, self._bets[place]
        before = max((size_at(other) for other in picked if other < place), default=0)
        deeper = next((each.odds for other, each in self._bets.items() if other > place and other in picked), 0)
        odds = max(bet.odds - deeper, 0) + (_ODDS_OF_SHARED_ALONE if bet.is_shared else _ODDS_OF_OTHERS_ALONE)
        return odds * (size_at(place) - before)

    # For how long.

    def _lifetimes(self, places: set[Place]) -> dict[Place, int]:
        """No marker may outlast one before it, and those that the caller has stated stay."""
        longest = max(self._terms.write_prices)
        lifetimes = {}
        for place in sorted(places):
            stated = list(filter(None, self._theirs.get(place, ())))
            lifetimes[place] = max(stated, default=0) or min(self._wanted_seconds(place), longest)
            longest = min([longest, *stated])
        if not self._terms.outlives_read:
            for later, earlier in pairwise(reversed(lifetimes)):
                lifetimes[earlier] = max(lifetimes[earlier], lifetimes[later])
        return lifetimes

    def _wanted_seconds(self, place: Place) -> int:
        shortest = self._terms.shortest
        if self._terms.held_seconds and self._is_held(place) and not self._theirs:
            return self._terms.held_seconds
        if self.entry and self.read and place <= self.read:
            return max(self._past.entries(self._now).get(place, self.entry).seconds, shortest)
        if place in self._bets and self._bets[place].is_shared:
            return self._bets[place].seconds
        # The history has one lifetime: what pays at its deepest place, or else is best at the next.
        deeper = [bet for other, bet in self._bets.items() if other >= place]
        paying = [bet for bet in deeper if bet.pays]
        return next(iter(paying[-1:] or deeper), Bet(0, shortest, False)).seconds
