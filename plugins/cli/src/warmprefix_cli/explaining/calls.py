"""Judging a request whose pieces are known, against the one that it follows."""

from itertools import accumulate
from typing import NamedTuple

from warmprefix import Usage
from warmprefix.toolkit import BYTES_PER_TOKEN, judge
from warmprefix_record import Piece

from ..logs.entries import Entry, LoggedCall
from ..providers import format_for, profile_of
from .differences import Difference, find_differences, first_difference
from .findings import Break, Finding, Loss, Pause, Tokens
from .linking import Linker
from .pieces import in_section
from .quoting import Side, break_at
from .seen import Seen

_MAX_ENTRIES = 20
_MARKED_SHARE = 0.8
_SURELY_ABOVE = 1.25  # A share of the bytes gives only roughly a share of the tokens.
_NOTABLE_TOKENS = 100


class Judged(NamedTuple):
    finding: Finding
    if_unlinked: Finding | None = None
    """The finding that stands if the request's link proves a wrong guess."""


class _Reuse(NamedTuple):
    """What a request has in common with an earlier one, in tokens."""

    repeated: int = 0
    readable: int = 0
    """The part of that which had an entry."""
    pause: Pause | None = None

    @property
    def expired(self) -> bool:
        return self.pause is not None and self.pause.outlasted_entry


class _Step(NamedTuple):
    """A cause, and how much the request reads once it and the steps before it are mended."""

    cause: str
    reads: int
    at: Break | None = None


def judge_call(number: int, entry: Entry, logged: LoggedCall, linker: Linker) -> Judged:
    seen = Seen.of(number, logged.call)
    _set_late_instructions_aside(seen)
    link = linker.add(seen, logged.scope)
    previous = link.previous

    request = _Request(entry, logged, seen)
    finding = request.finding(previous, link.intact)
    if_unlinked = request.finding(None, link.intact) if link.guessed else None
    request.note_what_is_cached(finding, previous or link.intact)

    goes_on = finding.previous is not None and (seen.turns or seen.call.continues)
    if previous and goes_on and seen.pieces != previous.pieces:
        previous.successor = seen
    return Judged(finding, if_unlinked)


def _set_late_instructions_aside(seen: Seen) -> None:
    """These models put `instructions` after the input, so that they neither join the prefix nor break it."""
    call = seen.call
    if profile_of(call.model).caches_instructions or not seen.messages:
        return
    if "instructions" not in format_for(call.api, call.model).system_fields:
        return
    system = in_section(seen.preamble, "system")
    # A leading developer message takes up a number in the input, and `instructions` do not.
    if len(system) > seen.messages[0].index:
        seen.late_instructions = system[0]
        seen.pieces[seen.pieces.index(system[0])] = Piece("system", 0, 0, 0, 0, "")


class _Request:
    def __init__(self, entry: Entry, logged: LoggedCall, seen: Seen) -> None:
        call = seen.call
        self._entry = entry
        self._seen = seen
        self._call = call
        self._shows_wire = logged.shows == "wire"
        self._profile = profile_of(call.model, call.api if self._shows_wire else None)
        self._usage = call.usage if call.usage and call.usage.input_observed else None

        self._ends = [0, *accumulate(0 if piece.section == "settings" else piece.size for piece in call.pieces)]
        self._bytes = self._ends[-1] + (seen.late_instructions.size if seen.late_instructions else 0)
        self._total = self._usage.input_tokens if self._usage else self._bytes // BYTES_PER_TOKEN
        self._prefix = self._tokens_to(len(call.pieces)) if seen.late_instructions else self._total

        self._markers = dict(call.markers or ())
        last_marker = max(self._markers, default=0)
        self._marked = self._prefix if call.markers is None else self._tokens_to(last_marker)
        self._lifetime = self._markers.get(last_marker, call.lifetime)

    def finding(self, previous: Seen | None, intact: Seen | None) -> Finding:
        call = self._call
        reuse = max(self._reuse(previous), self._reuse(intact), key=lambda reuse: reuse.readable)
        estimate = self._estimate(reuse)
        finding = Finding(
            self._seen.number,
            self._entry.file,
            self._entry.line,
            self._entry.item,
            call.model,
            "unreported",
            Tokens.of(self._usage, self._lifetime) if self._usage else estimate,
            time=call.time,
            estimated=self._usage is None,
            reported=self._usage is None or call.reports_cache,
            diagnosis=call.diagnosis,
            pause=reuse.pause,
        )
        read = finding.tokens.read if finding.reported else estimate.read

        differences = self._differences(previous) if previous else []
        if previous and differences and not _is_after_last_marker(differences[0], previous):
            finding.verdict = "prefix_changed"
            finding.previous = previous.number
            finding.losses = self._break_losses(finding, previous, differences, read)
        else:
            if previous and self._takes_up(previous):
                finding.previous = previous.number
            self._judge_unbroken(finding, reuse, previous or intact, read)
            if previous and differences and finding.reported:
                self._add_changes_behind_markers(finding, previous, differences, read)
        self._add_late_instructions(finding, previous or intact)
        return finding

    def note_what_is_cached(self, finding: Finding, earlier: Seen | None) -> None:
        """For the requests that follow this one."""
        seen = self._seen
        tokens = finding.tokens
        seen.tokens = self._prefix
        seen.could_have_read = tokens.read + (finding.lost_tokens or 0)
        if self._call.stored_cache:
            seen.cached = tokens.read
        elif tokens.written:
            seen.cached = tokens.left_in_cache
        else:
            seen.cached = max(self._if_long_enough(self._marked), tokens.read)

        entries = dict(self._markers)
        marked_ends = set(self._markers)
        if earlier:
            shared = self._shared_pieces(earlier)
            entries = {end: lifetime for end, lifetime in earlier.entries.items() if end <= shared} | entries
            if finding.previous is not None:
                marked_ends |= earlier.marked_ends
        seen.entries = dict(sorted(entries.items())[-_MAX_ENTRIES:])
        seen.marked_ends = set(sorted(marked_ends)[-_MAX_ENTRIES:])

    def _tokens_to(self, piece_count: int) -> int:
        return self._tokens_in(self._ends[min(piece_count, len(self._ends) - 1)])

    def _tokens_in(self, byte_count: int) -> int:
        return self._total * byte_count // max(self._bytes, 1)

    def _if_long_enough(self, tokens: int) -> int:
        return tokens if tokens >= self._profile.min_cache_tokens else 0

    def _if_surely_long_enough(self, tokens: int) -> int:
        return tokens if tokens >= _SURELY_ABOVE * self._profile.min_cache_tokens else 0

    def _comparable(self, seen: Seen) -> list[Piece]:
        """Where the server holds the history, only what comes before the messages can differ."""
        return seen.pieces if self._call.continues is None else seen.preamble

    def _shared_pieces(self, other: Seen) -> int:
        shared, location = first_difference(self._comparable(other), self._comparable(self._seen))
        return shared if location else len(other.pieces)

    def _takes_up(self, previous: Seen) -> bool:
        """A second request on the same start is a fork, or another conversation that opened alike."""
        if previous.followed:
            return False
        return self._seen.turns > previous.turns or bool(self._call.continues) or self._seen.repeats(previous)

    def _reuse(self, other: Seen | None) -> _Reuse:
        if other is None:
            return _Reuse()
        shared = self._shared_pieces(other)
        entries = {shared: other.call.lifetime} if self._call.markers is None else other.entries
        end = max((end for end in entries if end <= shared), default=0)
        readable = min(self._tokens_shared(other, end), other.cached)
        if other.call.stored_cache and not self._call.stored_cache:
            readable = 0  # A request on a stored cache leaves no implicit entry.
        pause = self._pause_since(other, entries[end], readable) if readable and end in entries else None
        return _Reuse(self._tokens_shared(other, shared), readable, pause)

    def _tokens_shared(self, other: Seen, piece_count: int) -> int:
        if piece_count == len(other.pieces):
            return min(other.tokens, self._prefix)
        if self._call.continues is not None:
            return 0
        return self._if_surely_long_enough(min(self._tokens_to(piece_count), other.tokens))

    def _pause_since(self, other: Seen, lifetime: int, readable: int) -> Pause | None:
        if self._call.time is None or other.call.time is None or self._call.stored_cache:
            return None
        return Pause(self._call.time - other.call.time, lifetime, readable)

    def _estimate(self, reuse: _Reuse) -> Tokens:
        marked = self._if_long_enough(self._marked)
        read = 0 if reuse.expired else min(reuse.readable, marked)
        written = {self._lifetime: marked - read} if self._markers and marked > read else {}
        # A bare body may never have been sent, but a response without usage has a bill that is not known.
        was_posted = self._call.usage is not None
        return Tokens(self._total, read, written, lacks_output=was_posted, lacks_input=was_posted)

    def _judge_unbroken(self, finding: Finding, reuse: _Reuse, earlier: Seen | None, read: int) -> None:
        verdict = self._verdict(finding.tokens, reuse) if finding.reported else "unreported"
        if verdict in ("hit", "cold") and self._call.usage and not self._usage:
            verdict = "unreported"  # A response came, without usage.
        if verdict == "provider_miss" and not self._shows_wire:
            verdict = "unexplained"
        finding.verdict = verdict

        if verdict == "unreported":
            finding.losses = [Loss(verdict, None)]
        elif verdict == "no_marker" and self._call.stored_cache:
            finding.losses = [Loss("history_not_stored", max(reuse.repeated - read, 0))]
        elif verdict == "no_marker":
            steps = [_Step(verdict, self._if_long_enough(reuse.repeated))]
            finding.losses = self._losses(steps, earlier, read)
        elif verdict not in ("hit", "cold"):
            finding.losses = [Loss(verdict, max(reuse.readable - read, 0))]

    def _verdict(self, tokens: Tokens, reuse: _Reuse) -> str:
        call = self._call
        if call.markers is not None and self._total >= self._profile.min_cache_tokens:
            has_none = not self._markers and not tokens.read and not tokens.written
            if has_none or self._leaves_much_unmarked(max(reuse.readable, tokens.read), reuse.repeated):
                return "no_marker"
        if call.stored_cache and self._usage and tokens.read < _MARKED_SHARE * reuse.repeated:
            return "no_marker"

        usage = Usage(
            input_tokens=self._marked or self._prefix,
            cached_input_tokens=tokens.read,
            cache_creation_input_tokens=tokens.all_written,
        )
        expected = None if call.stored_cache and reuse.readable else reuse.readable
        minimum, slack = self._profile.min_cache_tokens, self._profile.slack_tokens
        return judge(usage, broke=False, expected=expected, expired=reuse.expired, minimum=minimum, slack=slack)

    def _leaves_much_unmarked(self, cached: int, repeated: int) -> bool:
        return self._call.markers is not None and cached < _MARKED_SHARE * self._if_long_enough(repeated)

    def _kept_pieces(self, previous: Seen) -> int:
        """How many of its pieces the previous request had already sent, in one spelling or another."""
        seen = self._seen
        if seen.repeats(previous):
            return len(seen.pieces)
        return seen.last_turn if seen.turns else seen.first_message

    def _differences(self, previous: Seen) -> list[Difference]:
        seen = self._seen
        found = find_differences(self._comparable(previous), self._comparable(seen), self._kept_pieces(previous))

        def is_another_question(difference: Difference) -> bool:
            """On the same history: a fork, an edit, a side call or the next one-shot request."""
            if difference.section != "messages" or difference.cause == "history_reserialised":
                return False
            return difference.new_position > seen.last_turn or (not seen.turns and difference is not found[0])

        return [difference for difference in found if not is_another_question(difference)]

    def _repeated_once_mended(self, previous: Seen, differences: list[Difference]) -> int:
        kept = self._kept_pieces(previous)
        same_end = previous.pieces[-1].gist == self._seen.pieces[kept - 1].gist
        same_history = same_end and all(difference.section != "messages" for difference in differences)
        if same_history or self._call.continues:
            return min(previous.tokens, self._prefix)
        return min(previous.tokens, self._tokens_to(kept))

    def _break_losses(self, finding: Finding, previous: Seen, differences: list[Difference], read: int) -> list[Loss]:
        repeated = self._repeated_once_mended(previous, differences)
        cached = min(previous.cached, repeated)
        lacks_marker = finding.reported and self._leaves_much_unmarked(max(cached, read), repeated)
        if not lacks_marker:
            differences = [difference for difference in differences if not _is_after_last_marker(difference, previous)]

        places = self._places(previous, differences)
        steps = []
        for position, difference in enumerate(differences):
            # Mending one difference lets the request read as far as the next.
            next_one = position + 1
            reads = cached
            if next_one < len(differences):
                reads = min(cached, self._readable_before(differences[next_one], places[next_one], previous))
            steps.append(_Step(difference.cause, reads, places[position]))
        if lacks_marker:
            steps.append(_Step("no_marker", repeated))
        return self._losses(steps, previous, read)

    def _places(self, previous: Seen, differences: list[Difference]) -> list[Break]:
        old = Side(previous.call, previous.body)
        new = Side(self._call, self._seen.body)
        return [break_at(difference, old, new) for difference in differences]

    def _readable_before(self, difference: Difference, place: Break, previous: Seen) -> int:
        if difference.setting in format_for(self._call.api, self._call.model).routing_settings:
            return 0  # It routes the whole prompt.
        if self._call.markers is None:
            return self._if_surely_long_enough(self._tokens_in(place.intact_bytes))
        end = max((end for end in previous.marked_ends if end <= difference.old_position), default=0)
        if not end:
            return 0
        shift = difference.new_position - difference.old_position
        return self._if_long_enough(self._tokens_to(max(end + shift, 0)))

    def _add_changes_behind_markers(
        self, finding: Finding, previous: Seen, differences: list[Difference], read: int
    ) -> None:
        """They are no break, but they count where they keep a growing history out of the cache."""
        differences = [difference for difference in differences if difference.cause != "tail_dropped"]
        if not differences or self._seen.turns <= previous.turns or finding.verdict not in ("hit", "no_marker"):
            return
        repeated = self._repeated_once_mended(previous, differences)
        if not self._leaves_much_unmarked(read, repeated):
            return
        places = self._places(previous, differences)
        steps = [_Step("no_marker", read)]
        steps += [_Step(found.cause, read, place) for found, place in zip(differences, places, strict=True)]
        steps[-1] = steps[-1]._replace(reads=repeated)
        finding.verdict = "no_marker"
        finding.losses = self._losses(steps, previous, read)

    def _losses(self, steps: list[_Step], earlier: Seen | None, read: int) -> list[Loss]:
        """Share out what the last step would read. After too long a pause, no other mend reads anything."""
        most = steps[-1].reads
        if earlier and read < _MARKED_SHARE * most:
            lifetime = earlier.entries[max(earlier.entries)] if earlier.entries else earlier.call.lifetime
            pause = self._pause_since(earlier, lifetime, most)
            if pause and pause.outlasted_entry:
                steps = [*(step._replace(reads=read) for step in steps), _Step("expired", most)]

        losses = []
        mended: set[str] = set()
        for step in steps:
            loss = Loss(step.cause, max(step.reads - read, 0), step.at, frozenset(mended - {step.cause}))
            mended.add(step.cause)
            if earlier and "no_marker" in mended:
                already_written = max(read, earlier.could_have_read)
                loss.unwritten = max(step.reads - already_written, 0)
            losses.append(loss)
            read = max(read, step.reads)
        return losses

    def _add_late_instructions(self, finding: Finding, earlier: Seen | None) -> None:
        instructions = self._seen.late_instructions
        if not instructions or not earlier or earlier.late_instructions != instructions or not finding.reported:
            return
        tokens = self._total - self._prefix
        if tokens < _NOTABLE_TOKENS or self._total < self._profile.min_cache_tokens:
            return
        if finding.verdict in ("hit", "cold", "too_short"):
            finding.verdict = "no_marker"
            finding.losses = []
        needs = frozenset(loss.cause for loss in finding.losses)
        # The second request of a run stands for the first one's write.
        unwritten = 0 if earlier.could_have_read else tokens
        finding.losses.append(Loss("instructions_uncached", tokens, needs=needs, unwritten=unwritten))


def _is_after_last_marker(difference: Difference, previous: Seen) -> bool:
    """A marker was put before what changes, which is as it should be."""
    markers = dict(previous.call.markers or ())
    position = difference.old_position
    last = max(markers, default=0)
    if position in markers and difference.cause == "tail_dropped":
        last = position  # Only OpenAI's automatic marker follows.
    return 0 < last <= position and previous.pieces[last - 1].section == difference.section
