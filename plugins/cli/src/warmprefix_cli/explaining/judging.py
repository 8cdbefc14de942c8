"""Judging a request against the earlier ones: its verdict, and how its loss is shared among the causes."""

from typing import NamedTuple

from warmprefix import Usage
from warmprefix.toolkit import judge

from ..logs.entries import Entry
from ..providers import format_for
from .comparing import differences_between, has_inner_marker, is_after_last_marker, is_recut, kept_pieces
from .differences import Difference
from .findings import Break, Finding, Loss, Pause, Tokens
from .prompt import Prompt, Reuse
from .quoting import Side, break_at
from .repeats import Repeat, Repeats
from .seen import Seen

_MARKED_SHARE = 0.8
_READ_SHARE = 0.9
_NOTABLE_TOKENS = 100
_NOTABLE_UNREAD = 512


class _Step(NamedTuple):
    """A cause, and how much the request reads once it and the steps before it are fixed."""

    cause: str
    reads: int
    at: Break | None = None


class Judge:
    """`others` are earlier requests whose entries this one may read."""

    def __init__(self, entry: Entry, prompt: Prompt, repeats: Repeats, others: list[Seen]) -> None:
        self._entry = entry
        self._prompt = prompt
        self._seen = prompt.seen
        self._call = prompt.seen.call
        self._ruler = prompt.ruler
        self._repeats = repeats
        self._others = [prompt.reuse(other) for other in others]
        self._reuses: list[Reuse] = []
        self.read = 0
        """By the first pass over the prompt. It is estimated where the log does not say."""

    def finding(self, previous: Seen | None) -> Finding:
        prompt = self._prompt
        call = self._call
        self._reuses = [*map(prompt.reuse, filter(None, [previous])), *filter(self._is_in_reach, self._others)]
        reuse = max(self._reuses, key=lambda reuse: reuse.readable, default=Reuse())
        estimate = prompt.estimate(reuse)
        finding = Finding(
            self._seen.number,
            self._entry.file,
            self._entry.line,
            self._entry.item,
            call.model,
            "unreported",
            prompt.billed or estimate,
            time=call.time,
            estimated=prompt.billed is None,
            reported=prompt.billed is None or call.reports_cache,
            diagnosis=call.diagnosis,
            pause=reuse.pause,
        )
        tokens = prompt.tokens or estimate
        self.read = tokens.read if finding.reported else estimate.read

        differences = differences_between(previous, self._seen) if previous else []
        if previous and differences and self._is_break(previous, differences):
            finding.verdict = "prefix_changed"
            finding.previous = previous.number
            finding.losses = self._break_losses(finding, previous, differences)
        else:
            if previous and self._takes_up(previous):
                finding.previous = previous.number
            self._judge_unbroken(finding, tokens, reuse)
            if previous and finding.reported:
                self._add_changes_behind_markers(finding, previous, differences)
                self._add_recut(finding, previous)
        self._add_late_instructions(finding)
        self._add_longer_lifetime(finding)
        return finding

    def _is_in_reach(self, reuse: Reuse) -> bool:
        """Another conversation's entry is no loss if no lifetime would have kept it."""
        if self._call.markers is None or reuse.pause is None:
            return True
        return reuse.pause.seconds <= max(self._prompt.longest_lifetime, reuse.pause.lifetime)

    def _is_break(self, previous: Seen, differences: list[Difference]) -> bool:
        if is_after_last_marker(differences[0], previous):
            return False
        if not self.read or not has_inner_marker(previous, differences[0].old_position):
            return True
        # Where one piece holds several blocks, only the figures show that its marker came before the change.
        return min(previous.cached, self._repeated_once_fixed(previous, differences)) - self.read >= _NOTABLE_TOKENS

    def _takes_up(self, previous: Seen) -> bool:
        """A second request on the same start is a fork, or another conversation that opened alike."""
        if previous.followed:
            return False
        return self._seen.turns > previous.turns or bool(self._call.continues) or self._seen.repeats(previous)

    def _repeated_within(self, seconds: float) -> Repeat:
        """The longest start of the prompt that was sent so recently, and is long enough to cache."""
        in_time = [repeat for repeat in self._repeats.found if repeat.seconds_ago <= seconds]
        found = []
        if in_time:
            longest = max(in_time)
            found.append(longest._replace(tokens=self._prompt.if_surely_long_enough(longest.tokens)))
        for reuse in self._reuses:
            if reuse.earlier:
                ago = self._seen.seconds_since(reuse.earlier.call.time)
                found.append(Repeat(self._prompt.if_long_enough(reuse.repeated), ago))
        return max((repeat for repeat in found if repeat.seconds_ago <= seconds), default=Repeat(0, 0))

    # Without a break.

    def _judge_unbroken(self, finding: Finding, tokens: Tokens, reuse: Reuse) -> None:
        repeated = self._repeated_within(self._prompt.longest_lifetime)
        verdict = self._verdict(tokens, reuse, repeated.tokens) if finding.reported else "unreported"
        if verdict in ("hit", "cold") and self._call.usage and not self._prompt.billed:
            verdict = "unreported"  # A response came, without usage.
        if verdict in ("provider_miss", "expired") and reuse.earlier and not self._seen.has_account_of(reuse.earlier):
            verdict = "hit" if self.read else "cold"  # The entry may be in another cache.
            finding.pause = None
        if verdict == "provider_miss" and not self._prompt.shows_wire:
            verdict = "unexplained"
        finding.verdict = verdict

        if verdict == "unreported":
            finding.losses = [Loss(verdict, None)]
        elif verdict == "no_marker" and self._call.stored_cache:
            finding.losses = [Loss("history_not_stored", max(reuse.repeated - self.read, 0))]
        elif verdict == "no_marker" and repeated.tokens > self.read:
            is_shared = self._prompt.markers and finding.previous is None
            step = _Step("shared_prefix_unread" if is_shared else "no_marker", repeated.tokens)
            finding.losses = self._unmarked_losses(finding, [step], repeated.seconds_ago)
        elif verdict == "too_short" and reuse.expired:
            finding.losses = [Loss(verdict)]
        elif verdict not in ("hit", "cold", "no_marker"):
            finding.losses = [Loss(verdict, max(reuse.readable - self.read, 0))]

    def _verdict(self, tokens: Tokens, reuse: Reuse, repeated: int) -> str:
        prompt = self._prompt
        call = self._call
        if call.markers is not None and self._ruler.total >= prompt.profile.min_cache_tokens:
            has_none = not prompt.markers and not tokens.read and not tokens.written
            if has_none or self._leaves_much_unmarked(max(reuse.readable, tokens.read), repeated):
                return "no_marker"
        if call.stored_cache and prompt.billed and tokens.read < _MARKED_SHARE * reuse.repeated:
            return "no_marker"

        usage = Usage(
            input_tokens=prompt.marked or self._ruler.prefix,
            cached_input_tokens=tokens.read,
            cache_creation_input_tokens=tokens.all_written,
        )
        expected = None if call.stored_cache and reuse.readable else reuse.readable
        minimum, slack = prompt.profile.min_cache_tokens, prompt.profile.slack_tokens
        verdict = judge(usage, broke=False, expected=expected, expired=reuse.expired, minimum=minimum, slack=slack)
        if verdict == "too_short" and self._ruler.prefix >= minimum:
            return "cold"  # Only its marked part is short, and the rest is new.
        return verdict

    def _leaves_much_unmarked(self, cached: int, repeated: int) -> bool:
        if self._call.markers is None:
            return False
        repeated = self._prompt.if_long_enough(repeated)
        return cached < max(_MARKED_SHARE * repeated, min(_READ_SHARE * repeated, repeated - _NOTABLE_UNREAD))

    def _add_changes_behind_markers(self, finding: Finding, previous: Seen, differences: list[Difference]) -> None:
        """They are no break, but they count where they keep a growing history out of the cache."""
        differences = [difference for difference in differences if difference.cause != "tail_dropped"]
        if not differences or self._seen.turns <= previous.turns or finding.verdict not in ("hit", "no_marker"):
            return
        repeated = self._repeated_once_fixed(previous, differences)
        if self._leaves_much_unmarked(self.read, repeated):
            finding.verdict = "no_marker"
            finding.losses = self._unmarked_break_losses(finding, previous, differences, repeated)

    def _add_recut(self, finding: Finding, previous: Seen) -> None:
        """The same text in other blocks is no break, but the cache does not know it again."""
        if finding.previous is None or not is_recut(previous, self._seen):
            return
        intact = min(previous.cached, self._ruler.prefix)
        if previous.notes or any(loss.at for loss in finding.losses) or self.read >= _MARKED_SHARE * intact:
            return
        finding.verdict = "hit" if self.read else "cold"
        finding.losses = self._losses([_Step("text_recut", intact)], previous)

    def _add_late_instructions(self, finding: Finding) -> None:
        instructions = self._seen.late_instructions
        earlier = next((reuse.earlier for reuse in self._reuses), None)
        if not instructions or not earlier or earlier.late_instructions != instructions or not finding.reported:
            return
        tokens = self._ruler.total - self._ruler.prefix
        if tokens < _NOTABLE_TOKENS or self._ruler.total < self._prompt.profile.min_cache_tokens:
            return
        if finding.verdict in ("hit", "cold", "too_short"):
            finding.verdict = "no_marker"
            finding.losses = []
        needs = frozenset(loss.cause for loss in finding.losses)
        # The second request of a run stands for the first one's write.
        unwritten = 0 if earlier.could_have_read else tokens
        finding.losses.append(Loss("instructions_uncached", tokens, needs=needs, unwritten=unwritten))

    # With a break.

    def _repeated_once_fixed(self, previous: Seen, differences: list[Difference]) -> int:
        kept = kept_pieces(previous, self._seen)
        same_end = previous.pieces[-1].gist == self._seen.pieces[kept - 1].gist
        same_history = same_end and all(difference.section != "messages" for difference in differences)
        if same_history or self._call.continues:
            return min(previous.tokens, self._ruler.prefix)
        return min(previous.tokens, self._ruler.to_piece(kept))

    def _break_losses(self, finding: Finding, previous: Seen, differences: list[Difference]) -> list[Loss]:
        repeated = self._repeated_once_fixed(previous, differences)
        cached = min(previous.cached, repeated)
        if finding.reported and self._leaves_much_unmarked(max(cached, self.read), repeated):
            losses = self._unmarked_break_losses(finding, previous, differences, repeated)
            return sorted(losses, key=lambda loss: loss.at is None)  # A request's first cause is its break.

        differences = [difference for difference in differences if not is_after_last_marker(difference, previous)]
        places = self._places(previous, differences)
        # Fixing one difference lets the request read as far as the next.
        next_ones = zip(differences[1:], places[1:], strict=True)
        limits = [min(cached, self._readable_before(*next_one, previous)) for next_one in next_ones]
        steps = map(_Step, [difference.cause for difference in differences], [*limits, cached], places)
        return self._losses(list(steps), previous)

    def _unmarked_break_losses(
        self, finding: Finding, previous: Seen, differences: list[Difference], repeated: int
    ) -> list[Loss]:
        """A marker comes first, since without one no other fix reads anything."""
        places = self._places(previous, differences)
        intact = min(self._repeated_within(self._prompt.longest_lifetime).tokens, repeated)
        limits = [min(repeated, self._intact_before(*each)) for each in zip(differences[1:], places[1:], strict=True)]
        steps = map(_Step, [difference.cause for difference in differences], [*limits, repeated], places)
        pause = self._seen.seconds_since(previous.call.time)
        return self._unmarked_losses(finding, [_Step("no_marker", intact), *steps], pause)

    def _places(self, previous: Seen, differences: list[Difference]) -> list[Break]:
        old = Side(previous.call, previous.body)
        new = Side(self._call, self._seen.body)
        return [break_at(difference, old, new) for difference in differences]

    def _intact_before(self, difference: Difference, place: Break) -> int:
        if self._routes_prompt(difference):
            return 0
        return self._prompt.if_surely_long_enough(self._ruler.to_byte(place.intact_bytes))

    def _readable_before(self, difference: Difference, place: Break, previous: Seen) -> int:
        if self._call.markers is None:
            return self._intact_before(difference, place)
        end = max((end for end in previous.marked_ends if end <= difference.old_position), default=0)
        if not end or self._routes_prompt(difference):
            return 0
        shift = difference.new_position - difference.old_position
        return self._prompt.if_long_enough(self._ruler.to_piece(max(end + shift, 0)))

    def _routes_prompt(self, difference: Difference) -> bool:
        return difference.setting in format_for(self._call.api, self._call.model).routing_settings

    # Sharing the loss out.

    def _losses(self, steps: list[_Step], previous: Seen) -> list[Loss]:
        """For what had an entry. After too long a pause, no other fix reads anything."""
        most = steps[-1].reads
        lifetime = previous.entries[max(previous.entries)] if previous.entries else previous.call.lifetime
        pause = self._prompt.pause_since(previous, lifetime, most)
        if pause and pause.outlasted_entry and self.read < _MARKED_SHARE * most:
            steps = [*(step._replace(reads=self.read) for step in steps), _Step("expired", most)]
        return _shares(steps, self.read)

    def _unmarked_losses(self, finding: Finding, steps: list[_Step], pause: float) -> list[Loss]:
        """For what had no entry. Writing one has a price, and a pause that outlasts every lifetime loses nothing."""
        prompt = self._prompt
        most = steps[-1].reads
        if pause > prompt.longest_lifetime:
            most = min(most, self._repeated_within(prompt.longest_lifetime).tokens)
        alive = max(self._repeated_within(prompt.lifetime).tokens, self.read)
        if pause > prompt.lifetime:
            steps = [step._replace(reads=min(step.reads, alive)) for step in steps]
            if most > alive:
                steps.append(_Step("expired", most))
                finding.pause = finding.pause or Pause(pause, prompt.lifetime, 0)

        earlier = [reuse.earlier for reuse in self._reuses if reuse.earlier]
        written = max([self._repeats.written, *(max(each.could_have_read, each.cached) for each in earlier)])
        losses = _shares(steps, self.read)
        start = self.read
        for loss in losses:
            end = start + (loss.tokens or 0)
            loss.unwritten = max(end - max(start, written), 0)
            start = end
        return losses

    def _add_longer_lifetime(self, finding: Finding) -> None:
        """Where one would have outlasted the pause, what it costs to write is no part of the loss."""
        pause = finding.pause
        longest = max((lifetime.seconds for lifetime in self._prompt.profile.lifetimes), default=0)
        if not pause or pause.seconds > longest or not self._repeats.found:
            return
        start = self.read
        for loss in finding.losses:
            end = start + (loss.tokens or 0)
            if loss.cause == "expired":
                loss.lengthened = max(end - max(start, self._repeats.long_lived), 0)
            start = end


def _shares(steps: list[_Step], read: int) -> list[Loss]:
    losses = []
    fixed: set[str] = set()
    for step in steps:
        losses.append(Loss(step.cause, max(step.reads - read, 0), step.at, frozenset(fixed - {step.cause})))
        fixed.add(step.cause)
        read = max(read, step.reads)
    return losses
