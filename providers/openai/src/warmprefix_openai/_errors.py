"""What a server's errors say: which feature it refuses, and that the window is full."""

import re

from warmprefix.toolkit import Overflow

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
    "cache_control": r"cache_control",
    "additional_tools": r"additional_tools",
    "allowed_tools": r"allowed_tools|tool.choice",
    **{feature: lesson.error for feature, lesson in LESSONS.items()},
}

_STALE_REASONING = (
    r"invalid_encrypted_content|encrypted.content.{0,200}could not be|could not decrypt"
    r"|item with id .{0,200}not found|was provided without its required"
    r"|invalid \W*signature\W* in \W*thinking|corrupted thought signature|thought signature is not valid"
)

# Each server's words for a full window. The group, if there is one, is the window's size.
_OVERFLOWS = (
    r"configured limit of (\d+) tokens",  # Chat Completions
    r"maximum (?:context|prompt) length (?:is|of) (\d+)",  # DeepSeek, OpenRouter, vLLM, xAI
    r"exceed_context_size_error.*?\bn_ctx\W+(\d+)",  # llama.cpp
    r"exceeds the available context size \((\d+) tokens",
    r"longer than the model\W+s context length \((\d+) tokens",  # SGLang
    r"too large for model with (\d+) maximum context length",  # Mistral
    r"exceeded model token limit: (\d+)",  # Kimi
    r"range of input length should be \[1, (\d+)\]",  # DashScope
    r"prompt is too long: \d+ tokens > (\d+) maximum",  # Claude behind a gateway
    r"exceeds the maximum number of tokens allowed \(?(\d+)",  # Gemini behind a gateway
    r"context_length_exceeded|exceed_context_size_error|exceeds the (?:context window|available context size)",
)
_REQUESTED_OUTPUT = r"(\d+) (?:in the (?:completion|output)|output tokens)"


def refuses_reasoning(error: Exception) -> bool:
    """Whether the error is about replayed reasoning that the server cannot verify or find."""
    if getattr(error, "status_code", None) not in (400, 404, 422):
        return False
    text = _text_of(error)
    # That refusal has a milder cure.
    is_bound = re.search(REFUSALS["bound_blocks"], text, re.I)
    return not is_bound and re.search(_STALE_REASONING, text, re.I) is not None


def read_overflow(error: Exception) -> Overflow | None:
    if getattr(error, "status_code", None) == 429:
        return None  # A limit on tokens a minute is worded much like a window.
    text = _text_of(error)
    for pattern in _OVERFLOWS:
        found = re.search(pattern, text, re.I)
        if found is None:
            continue
        if not found.groups():
            return Overflow()
        # Where the window holds the requested output too, that much less is left for the input.
        output = re.search(_REQUESTED_OUTPUT, text)
        limit = int(found[1]) - (int(output[1]) if output else 0)
        return Overflow(limit=limit if limit > 0 else None)
    return None


def _text_of(error: Exception) -> str:
    """The message with the body, in which a gateway nests its upstream's error."""
    return f"{error} {getattr(error, 'body', '')}"
