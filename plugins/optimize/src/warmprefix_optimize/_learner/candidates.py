"""The few places of a prompt that may be worth an entry, and what its arrival says of the earlier ones."""

from collections import defaultdict

from .habits import ENDS, Habits, Kind, Tail, known_habits
from .outline import Outline, Place
from .trails import Past

_BUSIEST_FORKS = 2
_GUESSES = {Kind.BEFORE_TAIL, Kind.BEFORE_LAST_MESSAGE}


def find_candidates(past: Past, habits: Habits) -> dict[Place, list[Kind]]:
    """In cache order. This also learns where the prompt has parted from earlier ones, so call it once."""
    outline = past.outline
    _learn_parting(outline, past, habits)

    end_kind = Kind.OTHER_END if outline.has_replies else Kind.FIRST_END
    if past.is_continued:
        end_kind = Kind.LATER_END
    found = [
        (Kind.TOOLS, outline.markable_before(outline.tools_end)),
        (Kind.SYSTEM, outline.markable_before(outline.system_end)),
        (Kind.BEFORE_CLOCK, outline.before_clock()),
        (Kind.BEFORE_TAIL, _before(outline, habits.tail())),
        (Kind.BEFORE_LAST_MESSAGE, outline.markable_before(outline.last_message_start)),
        *((Kind.BEFORE_NOTE, outline.markable_before(start)) for start in outline.note_starts),
        (Kind.NOTE_END if outline.ends_with_note else end_kind, outline.end),
        (Kind.SEEN, _markable(outline, past.seen)),
        *((Kind.FORK, _markable(outline, place)) for place in _forks(past)),
    ]
    candidates: dict[Place, list[Kind]] = defaultdict(list)
    for kind, place in found:
        # A guess says nothing where the prompt is known to repeat.
        if place is None or (kind in _GUESSES and past.seen and place <= past.seen):
            continue
        # The end of the system text has its own record, and would flatter the kinds that happen to fall on it.
        is_taken = any(earlier in (Kind.TOOLS, Kind.SYSTEM) for earlier in candidates[place])
        if not is_taken or kind in (Kind.SEEN, Kind.FORK):
            candidates[place].append(kind)
        past.look_up(place)
    for place in outline.own_markers():
        past.look_up(place)
    return dict(sorted(candidates.items()))


def settle_trials(past: Past, now: float) -> None:
    """Each known prefix of this prompt has come back. The deepest of a class says how long that class has waited."""
    timed: set[Kind | bool] = set()
    for _, prefix in sorted(past.prefixes.items(), reverse=True):
        trial, prefix.trial = prefix.trial, None
        if trial is None:
            continue
        counted = known_habits(trial.habits)
        for habits in counted:
            habits.came_back(trial.kinds)
        is_shared = any(kind.is_shared for kind in trial.kinds)
        classes: set[Kind | bool] = {is_shared, *(() if is_shared else trial.kinds)}
        classes -= timed
        timed |= classes
        for habits in counted[:1]:
            if any(kind in ENDS for kind in trial.kinds):
                habits.end_came_back(trial.request)
            habits.waited(now - trial.time, classes)
            if habits.family:
                habits.family.waited(now - trial.time, classes & {is_shared})


def _learn_parting(outline: Outline, past: Past, habits: Habits) -> None:
    if past.is_continued:
        habits.parted(Tail(0, 0), is_short=True)
    elif past.seen and outline.size_at(past.seen) < outline.size:
        prefix = past.prefix_at(past.seen)
        prefix.forks += 1
        if past.tail and prefix.forks == 1:  # A known fork says nothing of where the next one will be.
            habits.parted(past.tail, is_short=past.tail_is_short)


def _forks(past: Past) -> set[Place]:
    """The first, and the busiest. One that only this request has made is no more than seen."""
    counts = {place: prefix.forks for place, prefix in past.prefixes.items() if prefix.forks > (place == past.seen)}
    busy = sorted((count, place) for place, count in counts.items() if count > 1)
    return {*sorted(counts)[:1], *(place for _, place in busy[-_BUSIEST_FORKS:])}


def _before(outline: Outline, tail: Tail | None) -> Place | None:
    if tail is None or tail.blocks >= len(outline.blocks):
        return None
    block = len(outline.blocks) - tail.blocks - 1
    if not tail.lines:
        return outline.markable_before(block + 1)
    return outline.after_lines(block, len(outline.lines(block)) - tail.lines) or outline.markable_before(block)


def _markable(outline: Outline, place: Place | None) -> Place | None:
    if place is None or outline.is_cut(place):
        return place
    return outline.markable_before(place.block + 1)
