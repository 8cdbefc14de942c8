"""Which runs of a prompt's lines change. All that is kept of a prompt is its *skeleton*: hashes of the other lines."""

import re
from array import array
from collections.abc import Iterator
from itertools import chain, pairwise

from .._learner import TIME_OF_DAY
from .comparing import differences
from .lines import Lines, Span

Skeleton = tuple[bytes, ...]
"""The stretches of lines that hold. A run lies between each two."""

_HASH_BYTES = 4
_RUN = -1
_MOST_CLOCKS = 3
_MOST_RUNS = 4
_SHORT_LIST = 1500
_LARGEST_PARAGRAPH = 0.5
_SHORT_GAP = 40
_CLOCK = re.compile(TIME_OF_DAY)
_BORDER = re.compile(r"\s*(#+ .*|</?[\w -]+>)?\s*$")
_BULLET = re.compile(r"\s*([-*•+|]|\[.\]|(?=\d+[.)])|[^\W\d]+ ?(?=\d+[:.)]))")


def skeleton_of(lines: Lines, spans: list[Span]) -> Skeleton:
    ends = [0, *chain.from_iterable(spans), len(lines.hashes)]
    return tuple(lines.hashes[start:end].tobytes() for start, end in zip(ends[::2], ends[1::2], strict=True))


def fit(skeleton: Skeleton, lines: Lines) -> list[Span] | None:
    """The runs, if all the other lines still hold."""
    hashes = lines.hashes.tobytes()
    if len(skeleton) == 1:
        return [] if skeleton[0] == hashes else None
    first, *middle, last = skeleton
    start, stop = len(first), len(hashes) - len(last)
    if start > stop or not hashes.startswith(first) or not hashes.endswith(last):
        return None
    spans = []
    for stretch in middle:
        found = hashes.find(stretch, start, stop)
        if found < 0 or found % _HASH_BYTES:
            return None
        spans.append((start // _HASH_BYTES, found // _HASH_BYTES))
        start = found + len(stretch)
    return [*spans, (start // _HASH_BYTES, stop // _HASH_BYTES)]


def held_size(skeleton: Skeleton, lines: Lines) -> int:
    """How many characters of the prompt are in lines that the skeleton has."""
    known = set(array("I", b"".join(skeleton)))
    return sum(len(line) for line, each in zip(lines.lines, lines.hashes, strict=True) if each in known)


def guess(lines: Lines) -> list[Span]:
    """A few lines with a time of day are clocks. More are a timetable."""
    clocks = [index for index, line in enumerate(lines.lines) if _CLOCK.search(line)]
    return [(index, index + 1) for index in clocks] if len(clocks) <= _MOST_CLOCKS else []


def borrow(skeleton: Skeleton, lines: Lines) -> list[Span]:
    """Another conversation's runs in this prompt. What else differs is this one's own, and may well hold."""
    return [span for span, old in _differences(skeleton, lines) if _RUN in old]


def learn(skeleton: Skeleton, lines: Lines) -> list[Span]:
    """The runs so far, and those that have changed now."""
    found = list(_differences(skeleton, lines))
    earlier = [span for span, old in found if _RUN in old]
    changes = merged([span for span, old in found if old != [_RUN]], lines)
    return merged([*earlier, *(_widened(span, earlier, lines) for span in changes)], lines)


def _widened(span: Span, earlier: list[Span], lines: Lines) -> Span:
    """What stands around a change is likely to change next, and each new run costs a miss."""

    def has_changed_before(around: Span) -> bool:
        return any(around[0] <= end and start <= around[1] for start, end in earlier)

    paragraph = _paragraph_around(span, lines.lines)
    if has_changed_before(paragraph) and lines.size(paragraph) < _LARGEST_PARAGRAPH * lines.size():
        return paragraph
    whole_list = _list_around(span, lines.lines)
    return whole_list if has_changed_before(whole_list) or lines.size(whole_list) < _SHORT_LIST else span


def merged(spans: list[Span], lines: Lines) -> list[Span]:
    """A few runs, in order. Those with little between them become one."""
    runs: list[Span] = []
    for start, end in sorted(spans):
        if runs and lines.size((runs[-1][1], start)) < _SHORT_GAP:
            runs[-1] = (runs[-1][0], max(runs[-1][1], end))
        else:
            runs.append((start, end))
    gaps = [(before[1], after[0]) for before, after in pairwise(runs)]
    kept = sorted(sorted(gaps, key=lines.size)[1 - _MOST_RUNS :])
    ends = [runs[0][0], *chain.from_iterable(kept), runs[-1][1]] if runs else []
    return list(zip(ends[::2], ends[1::2], strict=True))


def _differences(skeleton: Skeleton, lines: Lines) -> Iterator[tuple[Span, list[int]]]:
    """Where the prompt does not have the skeleton's lines, and what the skeleton has there."""
    old = [each for stretch in skeleton for each in (_RUN, *array("I", stretch))][1:]
    for old_span, span in differences(old, lines.hashes.tolist()):
        yield span, old[slice(*old_span)]


def _paragraph_around(span: Span, lines: list[str]) -> Span:
    """Up to a blank line, a heading or a tag."""
    start, end = span
    while start > 0 and not _BORDER.match(lines[start - 1]):
        start -= 1
    while end < len(lines) and not _BORDER.match(lines[end]):
        end += 1
    return start, end


def _list_around(span: Span, lines: list[str]) -> Span:
    """With the lines on either side that begin as its own do. An empty run belongs to the list before it."""
    start, end = span
    edges = (lines[start], lines[end - 1]) if start < end else [lines[max(start - 1, 0)]] * 2
    before, after = map(_bullet, edges)
    while before is not None and start > 0 and _bullet(lines[start - 1]) == before:
        start -= 1
    while after is not None and end < len(lines) and _bullet(lines[end]) == after:
        end += 1
    return start, end


def _bullet(line: str) -> str | None:
    found = _BULLET.match(line)
    return found[1][:1] if found and found[1].startswith("[") else found and found[1]
