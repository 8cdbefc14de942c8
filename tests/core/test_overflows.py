"""Any server may stand behind any API, so each adapter knows every server's words for a full window."""

import gzip
import json

import httpx2
import pytest

from drives import every_drive, send, stream
from support import ANTHROPIC, CHAT, GEMINI, MODELS, RESPONSES, SHARED_DATA, breaks, canned, event_stream, start
from warmprefix import Conversation
from warmprefix.toolkit import Overflow, find_adapter

RECORDED = SHARED_DATA / "refusals" / "refusals.jsonl.gz"
WINDOW = "This model's maximum context length is 8192 tokens"
LIMITS = {
    "prompt is too long: 9000 tokens > 8192 maximum": 8192,
    r'{"error":{"message":"prompt is too long: 9000 tokens \u003e 8192 maximum"}}': 8192,
    "input length and `max_tokens` exceed context limit: 8100 + 192 > 8192": 8000,
    "Input tokens exceed the configured limit of 8192 tokens.": 8192,
    "Input tokens exceed the configured limit of 272,000 tokens.": 272_000,
    f"{WINDOW}. However, your messages resulted in 9000 tokens.": 8192,
    f"{WINDOW}. However, you requested 9192 tokens (9000 in the messages, 192 in the completion).": 8000,
    f"{WINDOW}, however you requested 9192 tokens (9000 in your prompt; 192 for the completion).": 8000,
    f"{WINDOW}. However, you requested about 9192 tokens (9000 of text input, 192 in the output).": 8000,
    f"{WINDOW}. However, you requested 192 output tokens and your prompt contains at least 8001 input tokens.": 8000,
    f"'max_tokens' or 'max_completion_tokens' is too large: 192. {WINDOW} and your request has 8100 input tokens": 8000,
    "Requested token count exceeds the model's maximum context length of 8192 tokens. You requested a total of 9192 "
    "tokens: 9000 tokens from the input messages and 192 tokens for the completion.": 8000,
    "Input length (9000) exceeds model's maximum context length (8192).": 8192,
    "This model's maximum prompt length is 8192 but the request contains 9000 tokens.": 8192,
    "request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it": 8192,
    '{"type": "exceed_context_size_error", "n_prompt_tokens": 9000, "n_ctx": 8192}': 8192,
    "The input (9000 tokens) is longer than the model's context length (8192 tokens).": 8192,
    "The decoder prompt (length 9000) is longer than the maximum model length of 8192.": 8192,
    "Prompt contains 9000 tokens, too large for model with 8192 maximum context length": 8192,
    "Your request exceeded model token limit: 8192 (requested: 9000)": 8192,
    "This model supports only 256K context": 256_000,
    "Range of input length should be [1, 8192]": 8192,
    "The input token count (9000) exceeds the maximum number of tokens allowed (8192).": 8192,
    "Input length 9000 exceeds the maximum allowed input length of 8192 tokens.": 8192,
    "The input has 9000 tokens, but the context length only supports 8192 tokens.": 8192,
    "prompt token count of 9000 exceeds the limit of 8192": 8192,
    "`inputs` tokens + `max_new_tokens` must be <= 8192. Given: 9000 `inputs` tokens and 192 `max_new_tokens`": 8000,
    "Please reduce the length of the messages or completion. Current length is 9000 while limit is 8192": 8192,
    "Prompt has 9000 tokens, but the configured context size is 8192 tokens": 8192,
    "too many tokens: total number of tokens in the prompt cannot exceed 8192 - received 9000.": 8192,
    "`inputs` must have less than 8192 tokens. Given: 9000": 8192,
    "The estimated number of tokens (9000) exceeded this model context window limit (8192).": 8192,
    "Total tokens of image and text exceed max message tokens.": None,
    "Your input exceeds the context window of this model.": None,
    "litellm.ContextWindowExceededError": None,
    "Input is too long for requested model.": None,
    "prompt too long; exceeded max context length by 412 tokens": None,
    "The total length of all messages is too long.": None,
    "Input Tokens Exceeded: Number of input tokens exceeds maximum length.": None,
    "The number of tokens to keep from the initial prompt is greater than the context length": None,
    "invalid params, context window exceeds limit": None,
    "Please reduce the length of the messages or completion.": None,
    "Prompt exceeds max length": None,
    "tokens in request more than max tokens allowed": None,
    "total message size 10176584 exceeds limit 2097152": None,
    "Request payload size exceeds the limit: 20971520 bytes.": None,
}
OTHER_ERRORS = [
    (429, f"{WINDOW} a minute"),
    (429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 342389."),
    (413, "Request too large for model `m` on tokens per minute (TPM): Limit 6000, Requested 6294"),
    (400, "Too many tokens, please wait before trying again."),
    (400, "max_tokens: 200000 > 64000, which is the maximum allowed number of output tokens"),
    (400, "max_tokens is too large: 200000. This model supports at most 32768 completion tokens"),
    (400, "The maximum tokens you requested exceeds the model limit of 32768"),
    (400, f"{WINDOW}. However, you requested 8204 tokens (12 in the messages, 8192 in the completion)."),
    (400, f"'max_tokens' or 'max_completion_tokens' is too large: 9000. {WINDOW} and your request has 9 input tokens"),
    (400, "Invalid 'metadata.note': string too long. Expected a string with maximum length 512"),
    (504, "context deadline exceeded"),
]


def overflow_of(chat, model, drive):
    with pytest.raises(Exception) as caught:  # Each SDK has classes of its own.
        drive(chat, "hi")
    provider, _, name = model.partition(":")
    return find_adapter(provider)(name).overflow(caught.value)


def reader(emulator, model, drive):
    """Gives what the adapter makes of a status and a message."""

    def answer(_):
        status, message = answers[-1]
        return httpx2.Response(status, json={"error": {"code": status, "message": message}})

    def read(status, message):
        answers.append((status, message))
        return overflow_of(chat, model, drive)

    answers = []
    emulator.transport = httpx2.MockTransport(answer)
    chat = Conversation(model, client=emulator.client(model))
    return read


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("drive", [send, stream])
def test_each_wording_gives_its_limit_and_other_errors_are_no_overflow(emulator, model, drive):
    read = reader(emulator, model, drive)
    assert {text: read(400, text) for text in LIMITS} == {text: Overflow(limit) for text, limit in LIMITS.items()}
    assert read(413, "Request Entity Too Large") == Overflow()
    assert [error for error in OTHER_ERRORS if read(*error) is not None] == []


@pytest.mark.parametrize("model", MODELS)
def test_an_error_inside_a_stream_is_read_too(model):
    def read(message):
        error = {"code": 400, "message": message}
        chunks = {
            ANTHROPIC: {"type": "error", "error": error},
            RESPONSES: {"type": "response.failed", "response": {"status": "failed", "error": error}},
            CHAT: {"error": error},
            GEMINI: {"error": error},
        }
        client, _ = canned(model, event_stream(chunks[model]))
        return overflow_of(Conversation(model, client=client), model, stream)

    assert {text: read(text) for text in LIMITS} == {text: Overflow(limit) for text, limit in LIMITS.items()}


@pytest.mark.skipif(not RECORDED.exists(), reason="needs the recorded refusals")
@pytest.mark.parametrize("model", MODELS)
def test_recorded_refusals(emulator, model):
    read = reader(emulator, model, send)
    rows = map(json.loads, gzip.decompress(RECORDED.read_bytes()).splitlines())
    refused = [row for row in rows if row["status"] >= 400]
    found = [row["error"] for row in refused if read(row["status"], row["error"]) is not None]
    assert found == [row["error"] for row in refused if row["kind"] == "window"]


@every_drive
@pytest.mark.parametrize("model", MODELS)
def test_the_autopilot_makes_room_after_another_servers_words(emulator, model, drive):
    chat = start(emulator, model, plugins=["autopilot"])
    for part in range(6):
        chat.send(f"Part {part} of the minutes. " * 400)
    emulator.fail(400, "prompt too long; exceeded max context length by 412 tokens")
    emulator.script("A summary.", "Noted.")
    assert drive(chat, "Go on").text == "Noted."
    assert [reason for reason, _ in breaks(chat)] == ["compact"]
