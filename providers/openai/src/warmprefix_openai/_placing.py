"""Choosing the places for markers, in a conversation's body."""

from itertools import chain

from warmprefix import Request
from warmprefix.toolkit import Boundaries

from ._caching import Caching
from ._json import Json
from ._markers import (
    Place,
    first_places,
    is_out_of_reach,
    last_place,
    put_marker,
)


def marked_items(system: list[Json], groups: list[list[Json]], request: Request, caching: Caching) -> list[Json]:
    """The system items and each message's, with markers on copies of those that end a part worth caching."""
    items = [*system, *chain.from_iterable(groups)]
    marker = caching.marker(request.prompt_cache)
    if marker is None:
        return items

    def item_end(message_end: int) -> int:
        return len(system) + sum(map(len, groups[:message_end])) if message_end else 0

    def in_system(end: int) -> list[Place]:
        """Its blocks are messages, or the parts of one. Each is worth an entry, from the last."""
        blocks = [Place(n, "content", part) for n, item in enumerate(system) for part in range(len(item["content"]))]
        return blocks[:end][::-1]

    def in_messages(end: int) -> list[Place]:
        place = last_place(items, end)
        return [place] if place else []

    ends = Boundaries.of(request, item_end)
    is_far = ends.previous_end > 0 and is_out_of_reach(items, ends.previous_end)
    wanted = ends.by_worth(lambda _: [], in_system, in_messages, previous_is_far=is_far)  # No tool takes a marker.
    for place in first_places(wanted, caching.marker_budget):
        put_marker(items, place, marker)
    return items
