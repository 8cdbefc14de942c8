"""The causes of a miss, and how to fix each."""

from typing import NamedTuple


class Cause(NamedTuple):
    title: str
    mend: str
    """Named as in the JSON report."""


_APPEND = "Keep the history append-only"
_OPTIMIZE = "`warmprefix run --optimize`"
CAUSES = {
    "tools_reordered": Cause(
        "tools reordered", f"Sort the tools by name before every request. {_OPTIMIZE} keeps their order."
    ),
    "tools_added": Cause("tool added", "Declare every tool from the first request, or defer the late ones."),
    "tools_removed": Cause("tool removed", "Keep the tool in the list, and refuse calls to it instead."),
    "tools_edited": Cause("tool edited", "Keep changing text, such as dates and counts, out of tool definitions."),
    "tools_reserialised": Cause(
        "tool re-serialised",
        f"Build each schema once, and send it in the same key order. {_OPTIMIZE} keeps that order.",
    ),
    "system_changed": Cause(
        "system text changed",
        "Freeze the system text. Send what changes as a new message after the history. "
        f"{_OPTIMIZE} caches the lines before the change, and --pin-system the rest.",
    ),
    "history_rewritten": Cause("history rewritten", f"{_APPEND}. If old messages must shrink, do it rarely."),
    "history_trimmed": Cause("history trimmed", f"{_APPEND}. If it must be cut, cut much at once, and rarely."),
    "history_reserialised": Cause(
        "history re-serialised", "Replay each message as it was first sent, with the same key order and white space."
    ),
    "tail_dropped": Cause(
        "tail not kept",
        f"Keep reminders in the history once they are sent, or put the last marker before them, as {_OPTIMIZE} does.",
    ),
    "model_changed": Cause("model changed", "Keep one model for a conversation. Give side jobs their own."),
    "setting_changed": Cause("setting changed", "Send the same value for the whole conversation."),
    "no_marker": Cause(
        "no marker", f"Mark where the part that repeats ends, and the history of every request, as {_OPTIMIZE} does."
    ),
    "shared_prefix_unread": Cause(
        "shared prefix never read",
        f"End a block where these requests begin to differ, and put a marker there, as {_OPTIMIZE} does.",
    ),
    "write_unread": Cause(
        "written and never read",
        f"Mark only what will be sent again. {_OPTIMIZE} turns off the writes that a provider makes by itself, "
        "but keeps your own markers.",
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
        f"Choose a longer lifetime, or renew the entry during long waits. {_OPTIMIZE} asks for an hour if that pays.",
    ),
    "provider_miss": Cause(
        "the provider missed",
        "The prefix was intact. Warm the cache before a fan-out, keep one cache key, and check for long pauses.",
    ),
    "unexplained": Cause(
        "cause not in this log", "Record whole requests, with `warmprefix run` or watch(), and explain that log."
    ),
    "unreported": Cause("not reported", "Ask for usage in streams, and turn on the server's cache reporting."),
}
