"""One request's markers, cuts and lifetimes."""

from collections.abc import Callable, Iterable
from itertools import chain, pairwise
from typing import NamedTuple

from .candidates import find_candidates, settle_trials
from .habits import Kind, habits_of, known_habits, _P
from .outline import Outline, Place
from .trails import Entry, Past, Trial

_LEAST_CUT_BYTES = 128
_CUTS_TO_DOUBLE = 16
_SPARE_ODDS = 0.05
_RELUCTANCE = _P("R", 0.1)
_ENDS = {Kind.FIRST_END, Kind.LATER_END}


class Terms(NamedTuple):
    """How the provider caches. Prices are in plain input tokens, and sizes in bytes."""

    write_prices: dict[int, float]
    """By the seconds that a new marker may ask for, from the shortest."""
    usual_seconds: int
    """Of a marker that states none."""
    read_price: float
    least_size: int
    budget: int
    """Of markers, the caller's included."""
    reach: int = 0
    takes_cuts: bool = False
    outlives_read: bool = False
    end_marker: int | None = None


class _Choice(NamedTuple):
    odds: float
    """That an entry of the best lifetime is read."""
    seconds: int
    pays: bool


class Plan:
    """Making it counts as sending the prompt. Then say whether that was `taken` or has `failed`."""

    def __init__(self, outline: Outline, terms: Terms, now: float) -> None:
        self._outline = outline
        self._now = now
        self._habits, self._counted = habits_of(outline.program, outline.family)
        self._past = Past(outline)
        self._candidates = find_candidates(outline, self._past, self._habits)
        self.end = outline.markable_before(len(outline.blocks))
        for place in outline.own_markers():
            self._past.look_up(place)
        settle_trials(self._past, now)
        if outline.has_thinking and outline.may_bind_thinking:
            self._habits.replays_thinking = True

        self._place(terms)
        self._open_trials()

    def _place(self, terms: Terms) -> None:
        self._terms = terms
        self.usual_seconds = terms.usual_seconds
        self.theirs = self._outline.own_markers()
        """The caller's markers."""
        if terms.end_marker is not None and self.end:
            self.theirs[self.end] = (*self.theirs.get(self.end, ()), terms.end_marker)
        self._free = max(terms.budget - sum(map(len, self.theirs.values())), 0)

        self.read: Place | None = None
        self._entry: Entry | None = None
        self._find_read()
        self.cuts = self._entry.cuts if self._entry else self._bound_cuts()
        """Where blocks are cut, with or without a marker."""
        self._choices = {place: self._choose(place, kinds) for place, kinds in self._candidates.items()}
        places = self._pick(self._worth_marking())
        self.cuts = tuple(sorted({*self.cuts, *filter(self._outline.is_cut, places)}))
        self.markers = self._lifetimes(places)
        """The seconds of each marker, the caller's too, in cache order."""

    @property
    def end_seconds(self) -> int:
        """The lifetime that the request's end is worth, or 0."""
        if self.end is None:
            return 0
        choice = self._choices[self.end]
        wanted = choice.seconds if choice.pays and not self._free else 0
        return self.markers.get(self.end, wanted)

    # What is read.

    def _find_read(self) -> None:
        for place, prefix in sorted(self._past.prefixes.items(), reverse=True):
            entry = prefix.entry
            if entry is None or entry.expires <= self._now or not self._can_read(place, entry):
                continue
            if self._outline.is_cut(place):
                entry = entry._replace(cuts=(*entry.cuts, place))
            if not self._habits.replays_thinking or entry.cuts == self._bound_cuts()[: len(entry.cuts)]:
                self.read, self._entry = place, entry._replace(cuts=self._bound_cuts() or entry.cuts)
                return

    def _can_read(self, place: Place, entry: Entry) -> bool:
        if entry.cuts and not self._terms.takes_cuts:
            return False
        if self._bound_cuts() and entry.cuts != tuple(cut for cut in self._bound_cuts() if cut < place):
            return False
        return bool(self._free) or self._is_in_reach(place, self.theirs)

    def _bound_cuts(self) -> tuple[Place, ...]:
        """Thinking that was made behind cuts is refused without them."""
        if not (self._outline.has_thinking and self._outline.may_bind_thinking):
            return ()
        seen = self._past.seen
        return tuple(cut for cut in self._past.cuts if seen and cut <= seen and self._outline.key(cut) is not None)

    def _is_in_reach(self, place: Place, markers: Iterable[Place]) -> bool:
        reach = self._terms.reach
        return any(marker == place or (marker > place and marker.block - place.block < reach) for marker in markers)

    # What is written.

    def _choose(self, place: Place, kinds: list[Kind]) -> _Choice:
        """The cheapest way to send this prefix each time: plain, or written for one of the lifetimes."""
        terms, entry = self._terms, self._entry
        shortest = next(iter(terms.write_prices))
        options = []
        for kind in kinds:
            odds = self._habits.odds(kind, is_trusted=self._is_trusted(place))
            if kind in _ENDS and self._outline.will_be_continued:
                odds = max(odds, 0.9)
            for seconds, write_price in terms.write_prices.items():
                if entry and seconds > max(entry.seconds, shortest) and not terms.outlives_read:
                    continue
                hits = odds * self._habits.share_within(kind, seconds)
                cost = write_price - hits * (write_price - terms.read_price)
                # A longer lifetime is paid for at once, so it has to be clearly better.
                is_bet = seconds > (entry.seconds if entry else shortest)
                options.append((cost + is_bet * _RELUCTANCE, _Choice(hits, seconds, cost < 1)))
        return min(options)[1]

    def _is_trusted(self, place: Place) -> bool:
        """What a caller with markers has left unmarked may well be what never repeats. But an agent's history does."""
        if not self.theirs or place <= max(self.theirs):
            return True
        outline = self._outline
        return outline.has_tools and max(self.theirs).block < outline.system_end

    def _worth_marking(self) -> list[Place]:
        """Up to the deepest place that pays. A marker under that, or under the read, costs nothing."""
        places: list[Place] = []
        for place, choice in self._choices.items():
            is_cut = self._outline.is_cut(place) and place not in self.cuts
            if not is_cut or (choice.pays and self._may_cut(place, places)):
                places.append(place)
        paying = [place for place in places if self._choices[place].pays]
        if self._outline.held_key is not None and self.read and self.end:
            paying.append(self.end)  # Nothing is read without a marker, and the held history takes none.
        deepest = max(chain(paying, self.theirs, filter(None, [self.read])), default=None)
        return [place for place in places if deepest and place <= deepest]

    def _may_cut(self, place: Place, earlier: list[Place]) -> bool:
        """Every later request has to repeat a cut, so the more there are, the more a new one must gain."""
        outline = self._outline
        if not self._terms.takes_cuts or self._habits.replays_thinking or (self.read and place < self.read):
            return False
        if outline.size_at(place) < self._terms.least_size / 2:
            return False
        before = max(chain(earlier, filter(None, [self.read])), default=Place(0, 0))
        least = _LEAST_CUT_BYTES * (1 + len(self.cuts) / _CUTS_TO_DOUBLE)
        if outline.size_at(place) - outline.size_at(before) < least:
            return False
        return not any(outline.is_blank_between(cut, place) for cut in (*self.cuts[-1:], before))

    def _pick(self, places: list[Place]) -> set[Place]:
        """As many as the budget allows. Reading comes first, then the deepest write."""
        picked = set(self.theirs)
        budget = len(picked) + self._free
        deepest = places[-1:] if places and (not self.read or places[-1] > self.read) else []
        reading = []
        for place in filter(None, [self.read, self._unseen_previous_end(max([*deepest, *picked], default=None))]):
            is_markable = self._outline.blocks[place.block].takes_marker
            if is_markable and not self._is_in_reach(place, [*picked, *deepest]):
                reading.append(place)
        for place in (*reading[:1], *deepest, *reading[1:]):
            if len(picked) < budget:
                picked.add(place)

        spare = [place for place in places if place not in picked and self._is_long_enough(place)]
        while spare and len(picked) < budget:
            best = max(spare, key=lambda place: self._worth(place, picked))
            spare.remove(best)
            picked.add(best)
        return picked

    def _unseen_previous_end(self, deepest: Place | None) -> Place | None:
        """Another process may have sent the request before this one."""
        place = self._outline.markable_before(self._outline.previous_end)
        if place and deepest and self.continues_unseen and place < deepest:
            return place
        return None

    @property
    def continues_unseen(self) -> bool:
        """Whether the prompt has a reply to a request that was not seen here."""
        place = self._outline.markable_before(self._outline.previous_end)
        return place is not None and place.block >= max(self._past.known_blocks, self._outline.system_end)

    def _is_long_enough(self, place: Place) -> bool:
        """Sizes are estimates, and a marker that comes too early does no harm."""
        return self._outline.size_at(place) >= self._terms.least_size / 2

    def _worth(self, place: Place, picked: set[Place]) -> float:
        """The bytes that an entry here saves, for a request that reaches no deeper one."""
        size_at = self._outline.size_at
        before = max((size_at(other) for other in picked if other < place), default=0)
        deeper = min((other for other in picked if other > place and other in self._choices), default=None)
        gained = self._choices[place].odds - (self._choices[deeper].odds if deeper else 0)
        return (max(gained, 0) + _SPARE_ODDS) * (size_at(place) - before)

    def _lifetimes(self, places: set[Place]) -> dict[Place, int]:
        """No marker may outlast one before it, and those that the caller has stated stay."""
        terms = self._terms
        shortest = next(iter(terms.write_prices))
        longest = max(terms.write_prices)
        wanted = {}
        for place in sorted(places):
            stated = [seconds for seconds in self.theirs.get(place, ()) if seconds]
            seconds = max(stated, default=0) or min(self._wanted_seconds(place, shortest), longest)
            wanted[place] = seconds
            longest = min([longest, *stated])
        if terms.outlives_read:
            return wanted
        for later, earlier in pairwise(reversed(wanted)):
            wanted[earlier] = max(wanted[earlier], wanted[later])
        return wanted

    def _wanted_seconds(self, place: Place, shortest: int) -> int:
        if self._entry and self.read and place <= self.read:
            return max(self._entry.seconds, shortest)
        deeper = next((choice for other, choice in self._choices.items() if other >= place), None)
        return deeper.seconds if deeper else shortest

    # What is remembered.

    def _open_trials(self) -> None:
        self._trials: dict[Place, Trial] = {}
        for place, kinds in self._candidates.items():
            if self._is_long_enough(place):
                trial = self._trials[place] = Trial(self._now, tuple(kinds), self._counted)
                self._past.prefix_at(place).trial = trial
                for habits in known_habits(self._counted):
                    for kind in kinds:
                        habits.sent(kind)
        if self.end:
            self._past.prefix_at(self.end).is_an_end = True
        self._leave_trail()

    def _leave_trail(self) -> None:
        # The last entry of each lifetime is kept in sight, for when the shorter ones have expired.
        known = sorted(self._past.prefixes.items())
        last = {each.entry.seconds: place for place, each in known if each.entry and each.entry.expires > self._now}
        self._past.leave_trail({*self._candidates, *self.markers, *last.values()}, self.cuts)

    def taken(self) -> None:
        """The provider has begun to answer, so its entries exist."""
        read = self._entry
        if read and self.read:
            self._hold(self.read, read.seconds)
        for place, seconds in self.markers.items():
            if self._outline.size_at(place) < self._terms.least_size:
                continue
            earlier = self._past.prefix_at(place).entry
            was_read = self.read is not None and place <= self.read
            if was_read and earlier and earlier.expires > self._now and earlier.cuts == self.cuts_before(place):
                seconds = earlier.seconds
            elif read and (was_read or not self._terms.outlives_read):
                seconds = min(seconds, read.seconds)
            self._hold(place, seconds)

    def _hold(self, place: Place, seconds: int) -> None:
        self._past.prefix_at(place).entry = Entry(self._now + seconds, seconds, self.cuts_before(place))
        self._past.keep(place)

    def cuts_before(self, place: Place) -> tuple[Place, ...]:
        return tuple(cut for cut in self.cuts if cut < place)

    def failed(self) -> None:
        """A retry is no sign that anything comes back."""
        self._past.withdraw_trail()
        for place, trial in self._trials.items():
            prefix = self._past.prefix_at(place)
            if prefix.trial is trial:
                prefix.trial = None
                for habits in known_habits(trial.habits):
                    for kind in trial.kinds:
                        habits.withdrawn(kind)

    def written(self) -> dict[int, int]:
        """The bytes that will be written, by lifetime."""
        written: dict[int, int] = {}
        start = self._outline.size_at(self.read) if self.read else 0
        for place, seconds in self.markers.items():
            size = self._outline.size_at(place)
            if size > start and size >= self._terms.least_size:
                written[seconds] = written.get(seconds, 0) + size - start
                start = size
        return written

    def read_checker(self) -> Callable[[float], None] | None:
        """Behind a balancer, ends come back to other processes. The share that the provider read can show that."""
        outline, habits = self._outline, self._habits
        previous = outline.markable_before(outline.previous_end)
        if previous is None or not self.continues_unseen:
            return None
        expected = outline.size_at(self.read) if self.read else 0
        telling_share = (expected + outline.size_at(previous)) / 2 / outline.size

        def on_read(share: float) -> None:
            if share > telling_share:
                for kind in _ENDS:
                    habits.came_back(kind)

        return on_read
