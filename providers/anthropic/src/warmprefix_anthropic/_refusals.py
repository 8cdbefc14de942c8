"""What the API's errors mean, as Anthropic, the clouds and compatible servers word them."""

import re

from warmprefix.toolkit import Overflow

REFUSED_FEATURES = {
    "bound_blocks": r"bound to a different conversation",
    "provider_blocks": (
        r"invalid \W?(signature|data)\W? in \W?(redacted_)?thinking"
        r"|thinking\.signature"
        r"|thinking\W? blocks .{0,60}cannot be modified"
        r"|invalid \W?encrypted_(content|index)"
        r"|content\.\d+\.(text\.)?citations"
    ),
    "diagnostics": r"\bdiagnostics\b|previous_message_id",
    "tool_changes": r"tool_addition|tool_removal|tool_definition|inline-tools|tool-changes|role\W+system",
    "output_format": r"output_config(\.format)?: extra inputs|does not support output.format",
    "prewarm": r"max_tokens\W.{0,60}\b(0|1|zero)\b",
    "ttl": r"\bttl\b",
    "cache_control": r"cache_control|prompt caching",
}
"""What a refusal's message mentions, from the narrowest feature to the widest."""

_CONTAINER_LOST = r"container_id is required|container\b.{0,80}(not found|expired)"

# `window` is the limit, and `output` the part of it that the reply was to have, where that counts.
_OVERFLOWS = (
    r"too long: \d+ tokens > (?P<window>\d+)",
    r"exceed context limit: \d+ \+ (?P<output>\d+) > (?P<window>\d+)",
    r"maximum context length is (?P<window>\d+) tokens(.{0,120}?(?P<output>\d+) (in the completion|output tokens))?",
    r"exceed_context_size_error.{0,200}?n_ctx\W+(?P<window>\d+)",
    r"(prompt|input) is too long|exceed_context_size_error|exceeds the available context size",
)


def _text(error: Exception) -> str:
    """The message, and the body in which a gateway may nest the provider's own."""
    return f"{error} {getattr(error, 'body', '')}"


def lost_container(error: Exception) -> bool:
    """Whether the container of a running server call is gone, or was never known."""
    status = getattr(error, "status_code", None)
    return status in (400, 404) and re.search(_CONTAINER_LOST, _text(error), re.I) is not None


def overflow_in(error: Exception) -> Overflow | None:
    text = _text(error)
    for pattern in _OVERFLOWS:
        match = re.search(pattern, text, re.I)
        if match:
            numbers = {name: int(digits) for name, digits in match.groupdict().items() if digits}
            limit = numbers.get("window", 0) - numbers.get("output", 0)
            return Overflow(limit=limit if limit > 0 else None)
    return None
