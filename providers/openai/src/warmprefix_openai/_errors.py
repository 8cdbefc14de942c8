"""Which feature a server's error refuses."""

import re

from warmprefix.toolkit import error_text, http_status

from ._dialects import LESSONS

_SALT = r"""cache_salt(?!\\*["']\s*:\s*\\*["'])"""  # With its value, it is only part of a quoted body.
_REFUSED_SALT = (
    rf"(unknown|unrecognized|unsupported|unexpected)[^,.]{{0,40}}{_SALT}"
    r"|cache_salt\W{0,12}(msg\W+)?(is )?(extra inputs|not (supported|permitted|allowed)|unsupported)"
)

# By the feature that is dropped. The first match holds.
REFUSALS = {
    "diagnostics": r"comparison_response_id",
    "prewarm": r"\bprewarm\b",
    "prompt_cache_retention": r"prompt_cache_retention|in_memory",
    "prompt_cache_breakpoint": r"prompt_cache_breakpoint",
    "prompt_cache_options": r"prompt_cache_options",
    "prompt_cache_key": r"prompt_cache_key",
    "ttl": r"\bttl\b",
    "cache_control": r"cache_control",
    "output_format": r"of type \W*json_schema\W* is not supported",
    "schema": r"invalid.json.schema|invalid schema for resp",
    "configuration_update": r"configuration.update",
    "defer_loading": r"defer_loading|tool_search",
    "additional_tools": r"additional_tools",
    "system_notes": r"(system|developer) messages? (must|can only|is only|are not|is not)",
    "allowed_tools": r"allowed_tools|tool.choice",
    **{feature: lesson.error for feature, lesson in LESSONS.items()},
    "cache_salt": _SALT,  # Last, since an error may list the fields that are taken.
}

_STALE_REASONING = (
    r"invalid_encrypted_content|encrypted.content.{0,200}could not be|could not decrypt"
    r"|item with id .{0,200}not found|was provided without its required"
    r"|corrupted thought signature|thought signature is not valid"
)


def refuses_reasoning(error: Exception) -> bool:
    """Whether the error is about replayed reasoning that the server cannot verify or find."""
    return http_status(error) in (400, 404, 422) and re.search(_STALE_REASONING, error_text(error), re.I) is not None


def refuses_salt(error: Exception) -> bool:
    """In so many words, whatever else of the body the error quotes."""
    return http_status(error) in (400, 422) and re.search(_REFUSED_SALT, error_text(error), re.I) is not None
