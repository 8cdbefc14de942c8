"""What the API's errors refuse, as Anthropic, the clouds and compatible servers word them."""

import re

from warmprefix.toolkit import error_text, http_status

REFUSED_FEATURES = {
    "provider_blocks": (
        r"invalid \W?encrypted_(content|index)|content\.\d+\.(text\.)?citations|tool reference .{0,200}not found"
    ),
    "diagnostics": r"\bdiagnostics\b|previous_message_id",
    "effort": r"per-turn effort|mid-conversation-output-config|messages\.\d+\W+(system\.)?output_config",
    "defer_loading": r"defer_loading|tool_search",
    # This stands for every system message in mid-conversation. Bedrock does not say which beta it refuses.
    "tool_changes": (
        r"tool_addition|tool_removal|tool_definition|inline-tools|tool-changes|role\W+system"
        r"|beta (flag|header)|anthropic.beta"
    ),
    "output_format": r"output_config(\.format)?: extra inputs|does not support output.format",
    "file_urls": r"URL sources are not supported",  # Bedrock and Vertex fetch nothing.
    "prewarm": r"max_tokens\W.{0,60}\b(0|1|zero)\b",
    "ttl": r"\bttl\b",
    "cache_control": r"cache_control|prompt caching",
}
"""What a refusal's message mentions, from the narrowest feature to the widest."""

_CONTAINER_LOST = r"container_id is required|container\b.{0,80}(not found|expired)"


def lost_container(error: Exception) -> bool:
    """Whether the container of a running server call is gone, or was never known."""
    return http_status(error) in (400, 404) and re.search(_CONTAINER_LOST, error_text(error), re.I) is not None
