"""What an error means, whichever SDK, HTTP library or server it comes from."""

import re
from contextlib import suppress

from ._contracts import Overflow

LOST_ANSWER_STATUSES = (502, 504)
"""A gateway's, when the provider may have served the request all the same."""

# The core knows no HTTP library, so it goes by the names of an error's classes.
_NETWORK_ERROR = re.compile("Transport|Connection|Timeout|OSError|HTTPClientError|ProtocolError|ClientPayloadError")
_NEVER_SENT = re.compile(
    "Connect(Error|Timeout|or)|Connection(Refused|Timeout)|NewConnection|EndpointConnection|PoolTimeout|gaierror"
    "|UnsupportedProtocol|LocalProtocol|ProxyError|ProxyConnection|AuthError"
)
_MOST_CAUSES = 10

MODEL_REFUSALS = {
    "bound_blocks": r"bound to a different conversation",
    "provider_blocks": (
        r"invalid \W?(signature|data)\W? in \W?(redacted_)?thinking|thinking\.signature"
        r"|thinking\W? blocks .{0,60}cannot be modified"
    ),
    "strict_tools": r"too many strict tools",
    "schema": (
        r"grammar (is too large|compilation timed out)|too complex for compilation|output_config\.format\.schema"
        r"|too many (optional parameters|parameters with union)"
    ),
}
"""What a model refuses in its own words, which any API may pass on. The conversation itself goes without these."""

# Any server may stand behind any API, so these hold on all. `window` is the limit, and the first match holds.
_OVERFLOWS = (
    r"too long: \d+ tokens \S+ (?P<window>\d+)",  # Claude. A gateway may escape its ">".
    r"exceed context limit: \d+ \+ (?P<output>\d+) \S+ (?P<window>\d+)",
    r"configured limit of (?P<window>\d+) tokens",  # OpenAI
    r"maximum (context|prompt) length (is|of) (?P<window>\d+)",  # DeepSeek, OpenRouter, vLLM, xAI
    r"maximum context length \((?P<window>\d{4,})",  # vLLM. Three digits in brackets are a status.
    r"exceed_context_size_error.*?\bn_ctx\W+(?P<window>\d+)",  # llama.cpp
    r"exceeds the available context size \((?P<window>\d+) tokens",
    r"longer than the (model\W+s context|maximum model) length (of |\()(?P<window>\d+)",  # SGLang, vLLM
    r"too large for model with (?P<window>\d+) maximum context length",  # Mistral
    r"exceeded model token limit: (?P<window>\d+)",  # Kimi
    r"supports only (?P<window>\d+) context",
    r"range of input length should be \[1, (?P<window>\d+)\]",  # DashScope
    r"input token count.{0,80}?(exceeds the maximum|only supports up to)\D{0,40}(?P<window>\d+)?",  # Gemini
    r"maximum allowed (input )?length (of |\()(?P<window>\d+)",  # Poolside, SGLang
    r"context length only supports (?P<window>\d+)",  # LM Studio
    r"(prompt|input) token count of \d+ exceeds the limit of (?P<window>\d+)",  # GitHub Copilot
    r"`inputs` tokens \+ `max_new_tokens` must be <= (?P<window>\d+)",  # Text Generation Inference, Together
    r"current length is \d+ while limit is (?P<window>\d+)",  # Cerebras
    r"configured context size is (?P<window>\d+)",  # DS4
    r"tokens in the prompt cannot exceed (?P<window>\d+)",  # Cohere
    r"`inputs` must have less than (?P<window>\d+) tokens",  # Text Generation Inference
    r"context window limit \((?P<window>\d+)",  # Cloudflare
    r"context_length_exceeded|exceed_context_size_error|context_window_exceeded|ContextWindowExceeded",
    r"(prompt|input|all messages) (is )?too long",  # Bedrock, Ollama, Perplexity
    r"input tokens exceeded|too many input tokens",  # Nova, Titan
    r"(exceed(s|ed)?|greater than|not fit in|overflows?) (the )?(model\W+s )?(available |max(imum)? )?context",
    r"context (window|length|size) (exceeds limit|(has been |was )?exceeded)",  # MiniMax, LM Studio
    r"reduce the length of the messages",  # Groq
    r"prompt exceeds max(imum)? length",  # Z.ai
    r"tokens in request more than max tokens allowed|exceed max message tokens",  # Doubao
    r"request_too_large|(payload|total message) size( \d+)? exceeds|too many total text bytes",  # Limits in bytes
    r"request (entity|body) (is )?too large|request exceeds the maximum (allowed )?(size|number of bytes)",
)
_TOO_MANY_FILES = (
    r"too (many|much) (images|media|documents)|many-image|maximum (number )?of (\d+ )?(images|PDF pages)"
    r"|\d+ images, exceeding|number of images (\S+ )?exceeds|at most \d+ image|more than \d+ (images|documents)"
)
_FILE_TOO_LARGE = r"image (dimensions |size )?exceeds? .{0,30}?max"
_REQUESTED_OUTPUT = (
    r"(\d+) (?:(?:tokens )?(?:in|for) the (?:completion|output)|output tokens|`max_new_tokens`)",
    r"tokens\W* is too large: (\d+)",
)
_RATE_LIMIT = r"rate.?limit|tokens per"  # Groq gives these the status of a request that is too large.
_TOO_LARGE_STATUS = 413
_RATE_LIMIT_STATUS = 429  # A limit on tokens a minute is worded much like a window.


def http_status(error: BaseException) -> int | None:
    """The HTTP status that an error stands for, or None."""
    response = getattr(error, "response", None)
    places = ((error, "status_code"), (error, "code"), (response, "status_code"))
    values = (getattr(holder, name, None) for holder, name in places)
    return next((value for value in values if isinstance(value, int)), None)


def error_text(error: BaseException) -> str:
    """An error's message and the response's body, in which a gateway may nest the provider's own error."""
    body = getattr(error, "body", None)
    if body is None:
        with suppress(Exception):  # There is no response, or it was never read.
            body = error.response.text  # type: ignore[attr-defined]
    code = getattr(error, "code", None)
    return f"{error} {body or ''} {code or ''}"


def may_have_been_served(error: BaseException) -> bool:
    """Whether the request may have reached the provider, though its answer did not reach us. If so, it is billed."""
    if not isinstance(error, Exception):
        return True  # A provider goes on with a request whose caller has left.
    if status := http_status(error):
        return status in LOST_ANSWER_STATUSES
    names = _class_names(error)
    return bool(_NETWORK_ERROR.search(names)) and not _NEVER_SENT.search(names)


def _class_names(error: BaseException) -> str:
    """Its own, and its causes'."""
    names = []
    cause: BaseException | None = error
    for _ in range(_MOST_CAUSES):
        if cause is not None:
            names += [kind.__name__ for kind in type(cause).__mro__]
            cause = cause.__cause__
    return " ".join(names)


def read_overflow(error: BaseException) -> Overflow | None:
    """Say so if the error means that the request was too large, in any server's words."""
    status = http_status(error)
    if status == _RATE_LIMIT_STATUS:
        return None
    text = _with_plain_numbers(error_text(error))
    if re.search(_TOO_MANY_FILES, text, re.I):
        return Overflow(of="files")
    if re.search(_FILE_TOO_LARGE, text, re.I):
        return Overflow(of="one file")
    for pattern in _OVERFLOWS:
        match = re.search(pattern, text, re.I)
        if match:
            return _overflow_of(match, text)
    if status == _TOO_LARGE_STATUS and not re.search(_RATE_LIMIT, text, re.I):
        return Overflow()
    return None


def _with_plain_numbers(text: str) -> str:
    """Otherwise "128,000" and "128K" would be read as 128."""
    without_commas = re.sub(r"(?<=\d),(?=\d{3}\b)", "", text)
    return re.sub(r"(?<=\d)[kK]\b", "000", without_commas)


def _overflow_of(match: re.Match[str], text: str) -> Overflow | None:
    """Where the window holds the requested output too, that much less is left for the input."""
    numbers = match.groupdict()
    if not numbers.get("window"):
        return Overflow()
    limit = int(numbers["window"]) - int(numbers.get("output") or _requested_output(text))
    if limit <= 0:
        return None  # The output limit is at fault, and no shorter prompt would help.
    return Overflow(limit=limit)


def _requested_output(text: str) -> int:
    matches = (re.search(pattern, text) for pattern in _REQUESTED_OUTPUT)
    return next((int(match[1]) for match in matches if match), 0)
