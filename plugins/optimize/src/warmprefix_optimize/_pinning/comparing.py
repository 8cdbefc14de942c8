"""Where two lists of lines differ. `difflib` can take cubic time, and this is on every request's path."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from .lines import Span


def differences(old: list[int], new: list[int]) -> Iterator[tuple[Span, Span]]:
    """Pairs of spans, in order. Lines that each list has once are matched, and then their equal neighbours."""
    anchors = [(-1, -1), *_anchors(old, new), (len(old), len(new))]
    for (old_before, new_before), (old_end, new_end) in pairwise(anchors):
        old_start, new_start = old_before + 1, new_before + 1
        while old_start < old_end and new_start < new_end and old[old_start] == new[new_start]:
            old_start, new_start = old_start + 1, new_start + 1
        while old_start < old_end and new_start < new_end and old[old_end - 1] == new[new_end - 1]:
            old_end, new_end = old_end - 1, new_end - 1
        if old_start < old_end or new_start < new_end:
            yield (old_start, old_end), (new_start, new_end)


def _anchors(old: list[int], new: list[int]) -> list[tuple[int, int]]:
    """The most such lines that are in the same order in both, by their two positions."""
    in_old, in_new = Counter(old), Counter(new)
    positions = {line: index for index, line in enumerate(old) if in_old[line] == in_new[line] == 1}
    ends: list[tuple[int, int]] = []  # Of the best chain of each length.
    before: dict[tuple[int, int], tuple[int, int] | None] = {}
    for pair in ((positions[line], index) for index, line in enumerate(new) if line in positions):
        length = bisect_left(ends, pair)
        before[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]

    chain = []
    last = ends[-1] if ends else None
    while last:
        chain.append(last)
        last = before[last]
    return chain[::-1]
