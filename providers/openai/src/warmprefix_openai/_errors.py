"""Which feature a server's error refuses."""

import re

from warmprefix.toolkit import error_text, http_status

from ._dialects import LESSONS

# By the feature that is dropped. The first match holds.
REFUSALS = {
    "bound_blocks": r"bound to a different conversation",
    "diagnostics": r"comparison_response_id",
    "prewarm": r"\bprewarm\b",
    "prompt_cache_retention": r"prompt_cache_retention|in_memory",
    "prompt_cache_breakpoint": r"prompt_cache_breakpoint",
    "prompt_cache_options": r"prompt_cache_options",
    "prompt_cache_key": r"prompt_cache_key",
    "ttl": r"\bttl\b",
    "cache_control": r"cache_control",
    "output_format": r"of type \W*json_schema\W* is not supported",
    "schema": (
        r"invalid.json.schema|invalid schema for resp"
        r"|compiled grammar is too large|too complex for compilation|grammar compilation timed out"  # Claude's
        r"|too many (strict tools|optional parameters|parameters with union)"
    ),
    "additional_tools": r"additional_tools",
    "allowed_tools": r"allowed_tools|tool.choice",
    **{feature: lesson.error for feature, lesson in LESSONS.items()},
}

_STALE_REASONING = (
    r"invalid_encrypted_content|encrypted.content.{0,200}could not be|could not decrypt"
    r"|item with id .{0,200}not found|was provided without its required"
    r"|invalid \W*signature\W* in \W*thinking|corrupted thought signature|thought signature is not valid"
)


def refuses_reasoning(error: Exception) -> bool:
    """Whether the error is about replayed reasoning that the server cannot verify or find."""
    if http_status(error) not in (400, 404, 422):
        return False
    text = error_text(error)
    # That refusal has a milder cure.
    is_bound = re.search(REFUSALS["bound_blocks"], text, re.I)
    return not is_bound and re.search(_STALE_REASONING, text, re.I) is not None
