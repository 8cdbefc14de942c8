"""Following the requests whose pieces are known: each is linked, judged, and remembered for those after it."""

from warmprefix_record import Piece

from ..logs.entries import Entry, LoggedCall
from ..providers import format_for, profile_of
from .comparing import has_inner_marker, instructions_of, shared_pieces
from .corrections import Corrections, Judged
from .findings import Finding
from .judging import Judge
from .limits import Limits
from .linking import Link, Linker
from .pieces import in_section
from .prompt import Prompt
from .repeats import Repeats, Starts
from .seen import Seen

_MAX_ENTRIES = 20


class Calls:
    def __init__(self, corrections: Corrections, limits: Limits) -> None:
        self._linker = Linker(corrections.wrong_links, limits)
        self._starts = Starts(limits.starts)
        self._starts_of_all_accounts = Starts(limits.starts)
        self._writes = corrections.writes

    def judge(self, number: int, entry: Entry, logged: LoggedCall) -> Judged:
        seen = Seen.of(number, logged.call)
        _set_late_instructions_aside(seen)
        cache = _cache_of(seen, logged.scope)
        own_cache = hash((cache, seen.call.account))
        link = _within_account(seen, self._linker.add(seen, logged.scope, own_cache))
        previous = link.previous
        prompt = Prompt(seen, shows_wire=logged.shows == "wire")
        repeats = self._starts.of(seen, own_cache, prompt.ruler)

        judge = Judge(entry, prompt, repeats, link.others)
        finding = judge.finding(previous)
        if_unlinked = judge.finding(None) if link.guessed else None

        read = judge.read
        _note_what_is_cached(prompt, finding, previous or link.intact)
        self._note_writes(prompt, finding, link, repeats, read)
        if seen.call.account is not None:
            self._note_reads_across_accounts(prompt, cache, read)
        lengthened = any(loss.lengthened for loss in finding.losses)
        repeats.remember(
            read=read,
            cached=seen.cached,
            readable=seen.could_have_read,
            long_lived=seen.could_have_read if lengthened else 0,
        )
        seen.call.starts = []  # They would take up most of the memory of a short request.

        goes_on = finding.previous is not None and (seen.turns or seen.call.continues)
        if previous and goes_on and seen.wording != previous.wording:
            previous.successor = seen
        return Judged(finding, if_unlinked)

    def _note_reads_across_accounts(self, prompt: Prompt, cache: int, read: int) -> None:
        """The keys of one organization share a cache, so one's write may be another's read."""
        repeats = self._starts_of_all_accounts.of(prompt.seen, cache, prompt.ruler)
        for writer, end in repeats.writers.items():
            self._writes.use(writer, min(read, end))
        self._writes.use(prompt.seen.number, repeats.sent_later)
        repeats.remember(read=read, cached=prompt.seen.cached, readable=read, long_lived=0)

    def _note_writes(self, prompt: Prompt, finding: Finding, link: Link, repeats: Repeats, read: int) -> None:
        seen = prompt.seen
        writes = self._writes
        writes.add(seen, finding, prompt.tokens or finding.tokens)
        wanted = read + (finding.lost_tokens or 0)
        for writer, end in repeats.writers.items():
            writes.use(writer, min(wanted, end))
        writes.use(seen.number, repeats.sent_later)
        for other in link.others:
            writes.use(other.number, min(wanted, prompt.ruler.to_piece(shared_pieces(other, seen))))

        previous = link.previous
        if previous is None:
            return
        if finding.previous is not None:
            writes.follow(previous.number)
        causes = {loss.cause for loss in finding.losses if loss.at}
        # A break's own loss covers the write before it, but for a tail that was never meant to come back.
        if causes and seen.turns and "tail_dropped" not in causes:
            wanted = previous.tokens
        if not seen.has_account_of(previous):
            wanted = previous.tokens  # The writer could not know that the key would change.
        writes.use(previous.number, wanted)


def _within_account(seen: Seen, link: Link) -> Link:
    """Another account's request counts only as an earlier step of the same conversation, since keys rotate."""
    if link.intact and not seen.has_account_of(link.intact):
        link = link._replace(intact=None)
    if link.previous and not seen.has_account_of(link.previous) and seen.is_sibling_of(link.previous):
        link = link._replace(previous=None, guessed=False)
    return link


def _set_late_instructions_aside(seen: Seen) -> None:
    """These models put `instructions` after the input, so that they neither join the prefix nor break it."""
    if profile_of(seen.call.model).caches_instructions:
        return
    seen.late_instructions = instructions_of(seen)
    if seen.late_instructions:
        seen.pieces[seen.pieces.index(seen.late_instructions)] = Piece("system", 0, 0, 0, 0, "")


def _cache_of(seen: Seen, scope: str) -> int:
    """A key that is equal for the requests that can read each other's entries."""
    call = seen.call
    routing = format_for(call.api, call.model).routing_settings
    settings = [piece.hash for piece in in_section(seen.preamble, "settings") if piece.label in routing]
    return hash((scope, call.api, call.model, *settings))


def _note_what_is_cached(prompt: Prompt, finding: Finding, earlier: Seen | None) -> None:
    seen = prompt.seen
    tokens = prompt.tokens or finding.tokens
    seen.tokens = prompt.ruler.prefix
    seen.could_have_read = tokens.read + (finding.lost_tokens or 0)
    if seen.call.stored_cache:
        seen.cached = tokens.read
    elif tokens.written:
        seen.cached = tokens.left_in_cache
    elif tokens.read and has_inner_marker(seen, max(prompt.markers, default=0) - 1):
        seen.cached = tokens.read  # Nothing else tells where in its piece the marker stands.
    else:
        seen.cached = max(prompt.if_long_enough(prompt.marked), tokens.read)

    entries = dict(prompt.markers)
    marked_ends = set(prompt.markers)
    if earlier and seen.call.continues is None:  # In a thread, each request counts its pieces anew.
        shared = shared_pieces(earlier, seen)
        entries = {end: lifetime for end, lifetime in earlier.entries.items() if end <= shared} | entries
        if finding.previous is not None:
            marked_ends |= earlier.marked_ends
    seen.entries = dict(sorted(entries.items())[-_MAX_ENTRIES:])
    seen.marked_ends = set(sorted(marked_ends)[-_MAX_ENTRIES:])
