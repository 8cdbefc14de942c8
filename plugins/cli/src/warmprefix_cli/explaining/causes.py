"""The causes of a miss, and how to fix each."""

from typing import NamedTuple


class Cause(NamedTuple):
    title: str
    by_hand: str
    by_flag: str = ""
    """What `--optimize` does about it."""
    when_optimized: str = ""
    """All that is said in a run with `--optimize`, if that is not `by_hand`."""
    when_pinned: str = ""
    """The same for `--pin-system`, if it differs again."""

    def fix(self, *, optimized: bool, pinned: bool, is_live: bool = False) -> str:
        """It never advises a flag that the run had."""
        if pinned and self.when_pinned:
            return self.when_pinned
        if optimized:
            return self.when_optimized or self.by_hand
        flag = "The proxy's `--optimize`" if is_live else "`warmprefix run --optimize`"
        return f"{self.by_hand} {flag} {self.by_flag}" if self.by_flag else self.by_hand


_APPEND = "Keep the history append-only"
_FREEZE = "Freeze the system text. Send what changes as a new message after the history."
_LEARNING = "This is the price of learning"
_NOT_YET_SEEN = f"{_LEARNING}: optimize marks a place once it has seen requests come back to it."
CAUSES = {
    "tools_reordered": Cause("tools reordered", "Sort the tools by name before every request.", "keeps their order."),
    "tools_added": Cause("tool added", "Declare every tool from the first request, or defer the late ones."),
    "tools_removed": Cause("tool removed", "Keep the tool in the list, and refuse calls to it instead."),
    "tools_edited": Cause("tool edited", "Keep changing text, such as dates and counts, out of tool definitions."),
    "tools_reserialised": Cause(
        "tool re-serialised",
        "Build each schema once, and send it in the same key order.",
        "keeps that order.",
    ),
    "system_changed": Cause(
        "system text changed",
        _FREEZE,
        "caches the lines before the change, and --pin-system the rest.",
        when_optimized=f"{_FREEZE} --pin-system does that for you.",
        when_pinned=f"{_LEARNING} which lines change, unless it keeps happening. In that case: {_FREEZE}",
    ),
    "history_rewritten": Cause("history rewritten", f"{_APPEND}. If old messages must shrink, do it rarely."),
    "history_trimmed": Cause("history trimmed", f"{_APPEND}. If it must be cut, cut much at once, and rarely."),
    "history_reserialised": Cause(
        "history re-serialised", "Replay each message as it was first sent, with the same key order and white space."
    ),
    "tail_dropped": Cause(
        "tail not kept",
        "Keep reminders in the history once they are sent, or put the last marker before them.",
        "puts one there.",
        when_optimized=f"{_NOT_YET_SEEN} To avoid it, keep reminders in the history once they are sent.",
    ),
    "model_changed": Cause("model changed", "Keep one model for a conversation. Give side jobs their own."),
    "setting_changed": Cause("setting changed", "Send the same value for the whole conversation."),
    "no_marker": Cause(
        "no marker",
        "Mark where the part that repeats ends, and the history of every request, as with Claude's `cache_control`.",
        "does that.",
        when_optimized=f"{_NOT_YET_SEEN} To avoid it, mark where the part that repeats ends.",
    ),
    "shared_prefix_unread": Cause(
        "shared prefix never read",
        "End a block where these requests begin to differ, and put a marker there.",
        "does that.",
        when_optimized=f"{_NOT_YET_SEEN} To avoid it, end a block where these requests begin to differ, and mark it.",
    ),
    "write_unread": Cause(
        "written and never read",
        "Mark only what will be sent again.",
        "turns off the writes that a provider makes by itself, but keeps your own markers.",
        when_optimized=f"{_LEARNING}, unless the markers are your own: optimize tries a few writes, "
        "and stops if none is read. Mark only what will be sent again.",
    ),
    "text_recut": Cause("text cut anew", "Send the same text in the same blocks every time."),
    "history_not_stored": Cause(
        "history not stored", "A request on a stored cache reads nothing else. Leave long runs to implicit caching."
    ),
    "instructions_uncached": Cause(
        "instructions not cached", "This model never caches instructions. Send them as the first developer message."
    ),
    "disabled": Cause("caching disabled", "Set prompt_cache.enabled to true."),
    "too_short": Cause("too short to cache", "Nothing, unless stable text sent later can move into the prefix."),
    "expired": Cause(
        "expired",
        "Choose a longer lifetime, or renew the entry during long waits.",
        "asks for an hour if that pays.",
        when_optimized="The first long pause is the price of learning: optimize then asks for an hour if that pays. "
        "Otherwise, choose a longer lifetime, or renew the entry during long waits.",
    ),
    "provider_miss": Cause(
        "the provider missed",
        "The prefix was intact. Warm the cache before a fan-out, keep one cache key, and check for long pauses.",
    ),
    "unexplained": Cause(
        "cause not in this log", "Record whole requests, with `warmprefix run` or watch(), and explain that log."
    ),
    "unreported": Cause(
        "not reported",
        "Nothing, if the reply was cut or never came. Otherwise ask for usage in streams, as with "
        "`stream_options.include_usage`, and turn on the server's cache reporting.",
    ),
}
