"""Whatever goes wrong with a rewritten request, the caller gets what it would have got."""

import json

import anthropic
import httpx2
import pytest

from optimize.agents import APIS, THINK_AND_CALL, Agent, notes_in, system_of, text_of
from support import RULES, reads_all
from warmprefix.toolkit import reset_memory
from warmprefix_optimize import _prompt, optimize
from warmprefix_record import watch

each_api = pytest.mark.parametrize("api", APIS)


def at(minute):
    return f"The time is 09:{minute:02}.\n{RULES}"


def statuses(emulator):
    return [exchange.status for exchange in emulator.exchanges]


@pytest.mark.parametrize(("api", "field"), [("anthropic", "cache_control"), ("openai-chat", "prompt_cache_key")])
@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_refused_feature_is_dropped_and_remembered(emulator, api, field, asynchronous):
    emulator.refuse(field)
    client = optimize(emulator.client(api, asynchronous), pin_system=True)
    agent = Agent(api, client, stream=True, asynchronous=asynchronous)
    for minute in range(3):
        agent.step(at(minute))
    assert statuses(emulator) == [400, 200, 200, 200]
    assert notes_in(emulator.exchanges[-1]) == ["The time is 09:02."]


def test_a_refusal_is_not_remembered_if_the_retry_fails(emulator):
    agent = Agent("anthropic", optimize(emulator.client("anthropic")))
    emulator.fail(400, "cache_control is odd today", times=2)
    with pytest.raises(anthropic.BadRequestError, match="odd today"):
        agent.step(RULES)
    agent.step(RULES)
    assert ["cache_control" in text_of(exchange) for exchange in emulator.exchanges] == [True, False, True]


@each_api
def test_after_an_unknown_refusal_the_original_is_sent(emulator, caplog, api):
    agent = Agent(api, optimize(emulator.client(api), pin_system=True))
    agent.step(at(0))
    Agent(api, emulator.client(api)).step(at(0))
    emulator.fail(422, "No.")
    agent.step(at(1))
    assert (system_of(emulator.exchanges[-1]), notes_in(emulator.exchanges[-1])) == (at(1), [])
    agent.step(at(2))
    assert notes_in(emulator.exchanges[-1]) == ["The time is 09:02."]
    assert "took the original" in caplog.text
    caplog.clear()


def test_a_server_that_keeps_refusing_is_left_alone_for_an_hour(emulator, caplog):
    def picky(request):
        if b"cache_control" in request.content:
            refused.append(request)
            return httpx2.Response(400, json={})
        return emulator.transport.handle_request(request)

    refused = []
    http_client = httpx2.Client(transport=httpx2.MockTransport(picky))
    agent = Agent("anthropic", optimize(emulator.client("anthropic", http_client=http_client)))
    for _ in range(6):
        agent.step(RULES)
    assert len(refused) == 3
    emulator.advance(3601)
    agent.step(RULES)
    assert len(refused) == 4
    caplog.clear()


@each_api
@pytest.mark.parametrize(("status", "times"), [(400, 2), (429, 1)])
def test_the_callers_own_error_reaches_it(emulator, api, status, times):
    emulator.fail(status, "Your fault.", times=times)
    with pytest.raises(Exception, match="Your fault"):
        Agent(api, optimize(emulator.client(api), pin_system=True)).step(RULES)
    assert len(emulator.exchanges) <= times


def test_thinking_that_is_bound_to_a_forgotten_prefix_is_dropped_once(emulator, caplog):
    emulator.respond = lambda _: THINK_AND_CALL
    agent = Agent("anthropic", optimize(emulator.client("anthropic"), pin_system=True))
    for minute in range(2):
        agent.step(at(minute))
    reset_memory()
    for _ in range(3):
        agent.step(at(1))
    assert statuses(emulator) == [200, 400, 200, 400, 200, 200, 200]
    assert text_of(emulator.exchanges[-1]).count('"signature"') == 2
    assert reads_all(emulator)
    caplog.clear()


def test_the_original_goes_without_thinking_that_is_bound_to_our_prefix(emulator, caplog):
    emulator.respond = lambda _: THINK_AND_CALL
    agent = Agent("anthropic", optimize(emulator.client("anthropic"), pin_system=True))
    agent.step(at(0))
    emulator.fail(400, "No.")
    agent.step(at(1))
    assert statuses(emulator) == [200, 400, 400, 200]
    assert system_of(emulator.exchanges[3]) == at(1)
    caplog.clear()


def test_a_fault_of_our_own_sends_the_original_and_quotes_no_prompt(emulator, monkeypatch, caplog):
    monkeypatch.setattr(_prompt, "History", lambda *_: {}["marzipan"])
    for client in (emulator.client("anthropic"), optimize(emulator.client("anthropic"))):
        Agent("anthropic", client).step(RULES)
    assert emulator.exchanges[0].content == emulator.exchanges[1].content
    assert "KeyError" in caplog.text
    assert "marzipan" not in caplog.text
    caplog.clear()


BODY = json.dumps({"model": "claude-opus-5-5", "messages": [{"role": "user", "content": "Hi"}]}).encode()


@pytest.mark.parametrize(
    ("path", "content", "headers"),
    [
        ("messages", b"\xff not JSON", {}),
        ("messages", b"[1]", {}),
        ("messages", b"[" * 100_000, {}),
        ("messages", b'{"to": "a friend", "messages": [{"text": "Hi"}]}', {}),
        ("messages", b'{"model": "m", "messages": [1, null], "tools": [2]}', {}),
        ("messages", BODY.replace(b"Hi", rb"\ud800"), {}),
        ("messages/count_tokens", BODY, {}),
        ("messages", BODY, {"authorization": "AWS4-HMAC-SHA256 Credential=a/b, SignedHeaders=host, Signature=c"}),
        ("messages", BODY, {"content-digest": "sha-256=:abc:"}),
    ],
    ids=range(9),
)
def test_what_is_signed_or_not_understood_goes_byte_for_byte(caplog, path, content, headers):
    echo = httpx2.MockTransport(lambda request: httpx2.Response(200, content=request.content))
    client = optimize(httpx2.Client(transport=echo), pin_system=True)
    assert client.post(f"http://mock.invalid/v1/{path}", content=content, headers=headers).content == content
    caplog.clear()


@each_api
@pytest.mark.parametrize("watch_first", [False, True])
def test_a_log_shows_each_request_once_as_it_was_sent(emulator, tmp_path, api, watch_first):
    log, client = tmp_path / "log.jsonl", emulator.client(api)
    steps = [lambda: optimize(client, pin_system=True), lambda: watch(client, log, bodies=True)]
    for step in reversed(steps) if watch_first else steps:
        step()
    agent = Agent(api, client)
    for minute in range(2):
        agent.step(at(minute))
    logged = [json.loads(line)["body"] for line in log.read_text().splitlines()]
    assert logged == [exchange.body for exchange in emulator.exchanges]
    assert notes_in(emulator.exchanges[1])
