"""The interceptors behind the proxy, through the real SDKs."""

import json

import anthropic
import openai
import pytest
from google import genai

from proxy.servers import question, until
from support import ANTHROPIC, GEMINI, MODELS, RULES, calling, results
from support import start as start_chat
from warmprefix.toolkit import MANAGED_HEADER
from warmprefix_record import read_record
from warmprefix_testing import Emulator


@pytest.fixture
def emulated():
    emulator = Emulator()
    with emulator.serve() as emulator.url:
        yield emulator


def sdk_client(model, url):
    if model == ANTHROPIC:
        return anthropic.Anthropic(base_url=f"{url}/anthropic", api_key="dummy-key", max_retries=0)
    if model == GEMINI:
        return genai.Client(api_key="dummy-key", http_options={"base_url": f"{url}/gemini"})
    return openai.OpenAI(base_url=f"{url}/openai", api_key="dummy-key", max_retries=0)


@pytest.mark.parametrize("model", MODELS)
def test_a_conversations_requests_are_recorded_and_never_rewritten(start, emulated, report, tmp_path, model):
    def converse(url):
        emulated.script(calling(thinking=""), "Done.")
        chat = start_chat(emulated, model, client=sdk_client(model, url))
        chat.send("It is 12:00. Go on.")
        with chat.stream(results(chat)) as stream:
            assert "".join(stream) == "Done."
        return [exchange.content for exchange in emulated.exchanges[-2:]]

    direct = converse(emulated.url)
    assert emulated.exchanges[-1].headers[MANAGED_HEADER] == "1"
    proxied = converse(start(emulated.url, pin_system=True, log=tmp_path / "log").url)

    assert proxied[0] == direct[0]
    assert len(proxied[1]) == len(direct[1])  # The reply's ids differ.
    assert emulated.exchanges[-1].headers[MANAGED_HEADER] == "1"  # The upstream may be another proxy of ours.
    until(lambda: len(report.records) == 2)
    counts = [(each.input_tokens, each.cached_tokens, each.output_tokens) for each in emulated.exchanges[-2:]]
    logged = [read_record(json.loads(line)) for line in (tmp_path / "log").read_text().splitlines()]
    for calls in (report.records, logged):
        usages = [call.usage for call in calls]
        assert [(each.input_tokens, each.cached_input_tokens, each.output_tokens) for each in usages] == counts
    assert "dummy-key" not in (tmp_path / "log").read_text()
    assert not report.estimates


def test_only_the_header_marks_a_conversations_request(start, emulated):
    """All on one connection, where what is known of one request could pass to the next."""
    client = start(emulated.url, pin_system=True)
    body = question("<warmprefix-note>Hi</warmprefix-note>" + "." * 200_000, system=f"It is 12:00.\n{RULES}")
    for headers in ({MANAGED_HEADER: "1"}, {}) * 2:
        client.post("/anthropic/v1/messages", json=body, headers=headers)
    assert [exchange.body == body for exchange in emulated.exchanges] == [True, False, True, False]


@pytest.mark.parametrize("header", ["x-session-id", "session-id", "x-claude-code-session-id", "x-other"])
def test_a_session_header_is_the_conversations_key(start, emulated, header):
    client = start(emulated.url, pin_system=True)
    for mood in ("calm", "busy", "tired"):
        body = question(f"Are you {mood}?", system=f"The user is {mood}.\n{RULES}")
        client.post("/anthropic/v1/messages", json=body, headers={header: "42"})
    last = emulated.exchanges[-1]
    assert last.headers[header] == "42"
    assert ("warmprefix-note" in last.content.decode()) == (header != "x-other")


def test_a_refused_marker_is_dropped_and_the_request_counts_once(start, emulated, report):
    emulated.refuse("cache_control")
    tools = [{"name": name, "input_schema": {"type": "object"}} for name in ("read", "edit")]
    response = start(emulated.url, optimize=True).post("/anthropic/v1/messages", json=question(tools=tools))
    assert response.status_code == 200
    assert [exchange.status for exchange in emulated.exchanges] == [400, 200]
    assert (len(until(lambda: report.records)), report.unseen) == (1, [])
