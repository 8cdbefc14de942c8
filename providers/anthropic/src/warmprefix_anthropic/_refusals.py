"""What the API's errors refuse, as Anthropic, the clouds and compatible servers word them."""

import re

from warmprefix.toolkit import error_text, http_status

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
    # Bedrock does not say which beta it refuses, and only tool changes make us ask for one.
    "tool_changes": (
        r"tool_addition|tool_removal|tool_definition|inline-tools|tool-changes|role\W+system|invalid beta flag"
    ),
    "output_format": r"output_config(\.format)?: extra inputs|does not support output.format",
    "schema": (
        r"compiled grammar is too large|too complex for compilation|grammar compilation timed out"
        r"|too many (strict tools|optional parameters|parameters with union)|output_config\.format\.schema"
    ),
    "prewarm": r"max_tokens\W.{0,60}\b(0|1|zero)\b",
    "ttl": r"\bttl\b",
    "cache_control": r"cache_control|prompt caching",
}
"""What a refusal's message mentions, from the narrowest feature to the widest."""

_CONTAINER_LOST = r"container_id is required|container\b.{0,80}(not found|expired)"


def lost_container(error: Exception) -> bool:
    """Whether the container of a running server call is gone, or was never known."""
    return http_status(error) in (400, 404) and re.search(_CONTAINER_LOST, error_text(error), re.I) is not None
