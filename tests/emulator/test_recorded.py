"""The emulator against real provider traffic. docs/emulator.md explains each disagreement."""

import gzip
import json

import httpx2
import pytest

from support import RECORDED, SHARED_DATA, TRACES
from warmprefix_testing import Emulator

pytestmark = pytest.mark.skipif(not RECORDED, reason="the recordings are not present")

REFUSALS = SHARED_DATA / "refusals" / "refusals.jsonl.gz"
READ = {"cache_read_input_tokens", "cached_tokens", "cachedContentTokenCount"}
WRITTEN = {"cache_creation_input_tokens", "cache_write_tokens"}
DISAGREEMENTS = {  # (recording, request): (real, emulated)
    ("anthropic-automatic-cache-two-turns", 0): ("hit", "miss+write"),
    ("anthropic-mid-conversation-system-message", 0): ("miss+write", "miss"),
    ("anthropic-mid-conversation-system-message", 1): ("hit", "miss"),
    ("anthropic-server-tool-summed-usage", 0): ("hit+write", "miss+write"),
    ("anthropic-stream-compaction-usage-iterations", 0): ("hit", "miss+write"),
    ("anthropic-tool-search-crosses-minimum", 1): ("miss+write", "miss"),
    ("anthropic-tool-search-crosses-minimum", 2): ("hit+write", "miss"),
    ("deepseek-stream-reasoning-tool-roundtrip", 0): ("hit", "miss"),
    ("gemini-implicit-agent-loop", 0): ("hit", "miss"),
    ("openai-chat-stream-warm-hits", 0): ("hit", "miss"),
    ("openai-responses-encrypted-reasoning-tool-hit", 1): ("hit", "miss"),
    **{("openai-responses-stream-pro-mode-five-turns", index): ("hit", "miss") for index in range(4)},
    ("openai-responses-unkeyed-repeat-misses", 1): ("miss", "hit"),
    ("openrouter-gemini-write-and-read-same-request", 0): ("hit+write", "miss"),
}


def reports(value, names):
    if isinstance(value, dict):
        return any(item if name in names else reports(item, names) for name, item in value.items())
    return isinstance(value, list) and any(reports(item, names) for item in value)


def outcome(status, response):
    if status != 200:
        return str(status)
    if isinstance(response, str):
        response = [json.loads(line[6:]) for line in response.splitlines() if line.startswith("data: {")]
    return ("hit" if reports(response, READ) else "miss") + ("+write" if reports(response, WRITTEN) else "")


def play(path, strict):
    """Yield the real and the emulated outcome of each request."""
    emulator = Emulator(strict=strict, check_signatures=False)
    client = httpx2.Client(transport=emulator.transport, base_url="http://emulator.invalid")
    names = {}  # The provider's cache names, to the emulator's.
    for real in json.loads(path.read_text(encoding="utf-8"))["exchanges"]:
        url, content = real["path"], json.dumps(real["request"]) if real["request"] else ""
        for theirs, ours in names.items():
            url, content = url.replace(theirs, ours), content.replace(theirs, ours)
        client.request(real["method"], url, content=content)
        emulated = emulator.exchanges[-1]
        if (emulated.api, emulated.method, emulated.status) == ("gemini.caches", "POST", 200):
            names[real["response"]["name"]] = emulated.response["name"]
        yield outcome(real["status"], real["response"]), outcome(emulated.status, emulated.response)


@pytest.mark.parametrize("strict", [False, True])
def test_the_disagreements_are_the_known_ones(strict):
    found = {
        (path.stem, index): (real, emulated)
        for path in RECORDED
        for index, (real, emulated) in enumerate(play(path, strict))
        if real != emulated
    }
    assert found == DISAGREEMENTS


def model_of(trace):
    """The traces are in Chat Completions' form, and only their names say which model made them."""
    if "claude" in trace.stem:
        return "anthropic/claude-3.7-sonnet"
    return "gpt-4o" if "gpt4" in trace.stem else "Qwen/Qwen3-30B"


@pytest.mark.parametrize("path", TRACES, ids=lambda path: path.stem)
def test_every_request_of_a_real_agent_run_is_accepted(path):
    trace = json.loads(path.read_text(encoding="utf-8"))
    messages = [{"role": "system", "content": trace["system"]}, *trace["messages"]]
    client = httpx2.Client(transport=Emulator().transport, base_url="http://emulator.invalid")
    for index, message in enumerate(messages):
        if message["role"] == "assistant":
            body = {"model": model_of(path), "messages": messages[:index], "tools": trace["tools"]}
            response = client.post("/chat/completions", json=body)
            assert response.status_code == 200, response.text


@pytest.mark.skipif(not REFUSALS.exists(), reason="the recorded refusals are not present")
def test_a_request_that_its_body_decides_gets_the_real_status_and_wording():
    with gzip.open(REFUSALS) as lines:
        rows = [row for row in map(json.loads, lines) if row["kind"] == "body"]
    assert rows
    for row in rows:
        client = httpx2.Client(transport=Emulator(check_signatures=False).transport)
        url = row["url"].removesuffix("-with-response-stream")  # The emulator serves `invoke` only unstreamed.
        response = client.request(row["method"], url, json=row["request"], headers=row["headers"])
        assert response.status_code == row["status"], (row["path"], response.text)
        if response.is_error:
            # Real errors may go on with advice or a column, and their token counts are not estimates.
            wording = response.json()["error"]["message"].partition("total_token_count")[0]
            assert row["error"].startswith(wording), row["path"]
