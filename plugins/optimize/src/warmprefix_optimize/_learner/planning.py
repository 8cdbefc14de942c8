"""One request's way through the learner: what it shows of earlier ones, its plan, and what is kept of it."""

from collections.abc import Callable

from .candidates import find_candidates, settle_trials
from .habits import ENDS, habits_of, known_habits
from .outline import Outline, Place
from .placing import Placing
from .terms import Terms
from .trails import Entry, Past, Trial

_TELLING_SHARE = 0.1


class Plan:
    """Making it counts as sending the prompt. Then say whether that was `taken` or has `failed`."""

    def __init__(self, outline: Outline, terms: Terms, now: float) -> None:
        self._outline = outline
        self._terms = terms
        self._now = now
        self._habits, self._counted = habits_of(outline.program, outline.family, now)
        self.thinking = self._habits.thinking
        """Tell it of the reply, while it `is_unseen`."""
        self.thinking.is_sent_back |= outline.has_bound_thinking
        self._past = Past(outline)
        self._candidates = find_candidates(self._past, self._habits)
        settle_trials(self._past, now)

        placing = Placing(self._past, self._habits, self._candidates, terms, now)
        self._entry = placing.entry
        self.read = placing.read
        """The end of the entry that it is expected to read."""
        self.markers = placing.markers
        """The seconds of each marker, the caller's too, in cache order."""
        self.cuts = placing.cuts
        """Where blocks are cut, with or without a marker."""
        self.end_seconds = placing.end_seconds
        """The lifetime that the prompt's end is worth, or 0."""
        self._trials = self._open_trials()
        self._leave_trail()

    @property
    def read_size(self) -> int:
        return self._outline.size_at(self.read) if self.read else 0

    @property
    def seen_size(self) -> int:
        """Of the longest prefix that was sent before."""
        return self._outline.size_at(self._past.seen) if self._past.seen else 0

    def written_sizes(self) -> dict[int, int]:
        """By lifetime."""
        sizes: dict[int, int] = {}
        start = self.read_size
        for place, seconds in self._writes().items():
            size = self._outline.size_at(place)
            if size > start:
                sizes[seconds] = sizes.get(seconds, 0) + size - start
                start = size
        return sizes

    def cuts_before(self, place: Place) -> tuple[Place, ...]:
        return tuple(cut for cut in self.cuts if cut < place)

    def _writes(self) -> dict[Place, int]:
        size_at, least = self._outline.size_at, self._terms.least_size
        return {place: seconds for place, seconds in self.markers.items() if size_at(place) >= least}

    def _open_trials(self) -> dict[Place, Trial]:
        trials = {}
        for place, kinds in self._candidates.items():
            if self._terms.may_cache(self._outline.size_at(place)):
                trials[place] = Trial(self._now, tuple(kinds), self._counted, self._habits.requests)
                self._past.prefix_at(place).trial = trials[place]
                for habits in known_habits(self._counted):
                    habits.sent(kinds)
        if self._outline.end:
            self._past.prefix_at(self._outline.end).is_an_end = True
        return trials

    def _leave_trail(self) -> None:
        # The last entry of each lifetime is kept in sight, for when the shorter ones have expired.
        last = {entry.seconds: place for place, entry in self._past.entries(self._now).items()}
        self._past.leave_trail({*self._candidates, *self.markers, *last.values()}, self.cuts)

    def taken(self) -> None:
        """The provider has begun to answer, so its entries exist."""
        read, alive = self._entry, self._past.entries(self._now)
        if read and self.read:
            self._hold(self.read, read.seconds)
        for place, seconds in self._writes().items():
            was_read = self.read is not None and place <= self.read
            if was_read and place in alive and alive[place].cuts == self.cuts_before(place):
                self._hold(place, alive[place].seconds)
            elif read and (was_read or not self._terms.outlives_read):
                self._hold(place, min(seconds, read.seconds))
            else:
                self._hold(place, seconds)

    def _hold(self, place: Place, seconds: int) -> None:
        self._past.prefix_at(place).entry = Entry(self._now + seconds, seconds, self.cuts_before(place))
        self._past.keep(place)

    def failed(self) -> None:
        """A retry is no sign that anything comes back."""
        self._past.withdraw_trail()
        for place, trial in self._trials.items():
            prefix = self._past.prefix_at(place)
            if prefix.trial is trial:
                prefix.trial = None
                for habits in known_habits(trial.habits):
                    habits.withdrawn(trial.kinds)

    def read_checker(self) -> Callable[[float], None] | None:
        """Behind a balancer, ends come back to other processes. Give this the share that the provider read, to tell."""
        outline, habits, unseen = self._outline, self._habits, self._past.unseen_end
        if unseen is None or outline.size_at(unseen) - self.read_size < _TELLING_SHARE * outline.size:
            return None
        telling_share = (self.read_size + outline.size_at(unseen)) / 2 / outline.size

        def on_read(share: float) -> None:
            if share > telling_share:
                habits.came_back(ENDS)

        return on_read
