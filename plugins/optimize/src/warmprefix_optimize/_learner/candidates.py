"""The few places of a prompt that may be worth an entry, and what its arrival says of the earlier ones."""

from collections import defaultdict

from .habits import Habits, Kind, Tail, known_habits
from .outline import Outline, Place
from .trails import Past

_MOST_FORKS = 3


def find_candidates(outline: Outline, past: Past, habits: Habits) -> dict[Place, list[Kind]]:
    """This also settles the trials that the prompt ends, so call it once."""
    is_continued = past.seen is not None and past.prefix_at(past.seen).is_an_end
    _learn_parting(outline, past, habits, is_continued)

    end_kind = Kind.LATER_END if is_continued else Kind.FIRST_END
    found = [
        (Kind.TOOLS, outline.markable_before(outline.tools_end)),
        (Kind.SYSTEM, outline.markable_before(outline.system_end)),
        (Kind.BEFORE_CLOCK, None if outline.may_bind_thinking else outline.before_clock()),
        (Kind.BEFORE_TAIL, _before(outline, habits.tail())),
        (Kind.BEFORE_LAST_MESSAGE, outline.markable_before(outline.last_message_start)),
        *((Kind.BEFORE_NOTE, outline.markable_before(start)) for start in outline.note_starts),
        (Kind.NOTE_END if outline.ends_with_note else end_kind, outline.markable_before(len(outline.blocks))),
        (Kind.SEEN, _markable(outline, past.seen)),
        *((Kind.FORK, _markable(outline, place)) for place in _forks(past)),
    ]
    candidates: dict[Place, list[Kind]] = defaultdict(list)
    for kind, place in found:
        if place is None:
            continue
        # The end of the system text has its own record, and would flatter the kinds that happen to fall on it.
        is_taken = any(earlier in (Kind.TOOLS, Kind.SYSTEM) for earlier in candidates[place])
        if not is_taken or kind in (Kind.SEEN, Kind.FORK):
            candidates[place].append(kind)
        past.look_up(place)
    return dict(sorted(candidates.items()))


def settle_trials(past: Past, now: float) -> None:
    """Each known prefix of this prompt has come back. The deepest of a class says how long that class has waited."""
    timed = set()
    for _, prefix in sorted(past.prefixes.items(), reverse=True):
        trial, prefix.trial = prefix.trial, None
        if trial is None:
            continue
        counted = known_habits(trial.habits)
        for habits in counted:
            for kind in trial.kinds:
                habits.came_back(kind)
        is_shared = any(kind.is_shared for kind in trial.kinds)
        if counted and is_shared not in timed:
            timed.add(is_shared)
            counted[0].waited(now - trial.time, is_shared=is_shared)


def _learn_parting(outline: Outline, past: Past, habits: Habits, is_continued: bool) -> None:
    if is_continued:
        habits.parted(Tail(0, 0), is_short=True)
    elif past.seen and outline.size_at(past.seen) < outline.size:
        past.prefix_at(past.seen).forks += 1
        if past.tail:
            habits.parted(past.tail, is_short=past.tail_is_short)


def _forks(past: Past) -> list[Place]:
    """The busiest. One that this very request has made is no more than seen."""
    forks = [
        (prefix.forks, place) for place, prefix in past.prefixes.items() if prefix.forks > int(place == past.seen)
    ]
    return [place for _, place in sorted(forks)[-_MOST_FORKS:]]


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
