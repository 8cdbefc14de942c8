"""The session header and `cache_salt`, on the wire."""

import pytest

from drives import every_drive
from support import ANTHROPIC, BEDROCK, CHAT, EVERY_API, GEMINI, RESPONSES, RULES, events, requests, start
from warmprefix import Config, Conversation
from warmprefix_optimize import conversation, optimize

GATEWAY = "http://127.0.0.1:9/v1"  # The transport is the emulator's, so only the name is used.
QWEN = "openai-chat:Qwen/Qwen3.5-9B"
every_api = pytest.mark.parametrize("model", EVERY_API)


def client_at(emulator, model, url=GATEWAY, **arguments):
    if model.startswith("bedrock"):
        return emulator.client(model, endpoint_url=url.removesuffix("/v1"))
    return emulator.client(model, base_url=url if "openai" in model else url.removesuffix("/v1"), **arguments)


def header(emulator, name="x-session-id"):
    return requests(emulator)[-1].headers.get(name)


@every_api
@every_drive
def test_every_request_to_a_gateway_names_its_conversation_by_a_hash(emulator, model, drive):
    client = client_at(emulator, model)
    chat, other = (start(emulator, model, client=client) for _ in range(2))
    drive(chat, "one")
    chat.ask("aside")
    chat.prewarm()
    Conversation.loads(chat.dumps(), client=client).send("two")
    [value] = {exchange.headers["x-session-id"] for exchange in requests(emulator)}
    other.send("one")
    assert header(emulator) != value
    assert chat.id not in value


@every_api
def test_a_makers_own_host_gets_none(emulator, model):
    start(emulator, model).send("one")
    assert header(emulator) is None


def test_a_ping_has_it_too(emulator):
    chat = start(emulator, ANTHROPIC, client=client_at(emulator, ANTHROPIC), plugins=["autopilot"])
    chat.send("one")
    chat.send("two")
    emulator.advance(280)
    assert len({exchange.headers["x-session-id"] for exchange in requests(emulator)}) == 1
    assert len(requests(emulator)) == 3


def test_only_a_fork_with_history_keeps_its_parents(emulator):
    client = client_at(emulator, QWEN)
    chat = start(emulator, QWEN, client=client)
    early = chat.fork()
    chat.send("one")
    parents = header(emulator)
    found = []
    for fork in (Conversation.loads(chat.fork().fork().dumps(), client=client), early, chat.fork(at=0)):
        fork.send("two")
        found.append((header(emulator) == parents, fork.id == chat.id))
    assert found == [(True, False), (False, False), (False, False)]


def test_a_host_may_name_another_header(emulator):
    start(emulator, QWEN, client=client_at(emulator, QWEN, "https://api.fireworks.ai/inference/v1")).send("one")
    assert (header(emulator), len(header(emulator, "x-session-affinity"))) == (None, 32)


@pytest.mark.parametrize("model", [ANTHROPIC, RESPONSES, CHAT, GEMINI])
@pytest.mark.parametrize("where", ["client", "options"])
def test_the_users_own_header_wins(emulator, model, where):
    own = {"X-Session-ID": "mine"}
    on_client, in_options = {"default_headers": own}, {"extra_headers": own}
    if model == GEMINI:
        on_client = in_options = {"http_options": {"headers": own}}
    client = client_at(emulator, model, **on_client if where == "client" else {})
    start(emulator, model, client=client, options=in_options if where == "options" else None).send("one")
    assert header(emulator) == "mine"


def call_directly(client, model, **arguments):
    name, messages = model.partition(":")[2], [{"role": "user", "content": RULES}]
    if model == ANTHROPIC:
        client.messages.create(model=name, max_tokens=10, messages=messages, **arguments)
    elif model == RESPONSES:
        client.responses.create(model=name, input=messages, **arguments)
    elif model == GEMINI:
        client.models.generate_content(model=name, contents=RULES)
    elif model == BEDROCK:
        client.converse(modelId=name, messages=[{"role": "user", "content": [{"text": RULES}]}])
    else:
        client.chat.completions.create(model=name, messages=messages, **arguments)


@every_api
@pytest.mark.parametrize("caches", [True, False])
def test_under_optimize_it_is_a_hash_of_the_conversations_key(emulator, model, caches):
    client = optimize(client_at(emulator, model), config=Config(prompt_cache={"enabled": caches}))
    found = []
    for key in ("ann", "bob", "ann"):
        with conversation(key):
            call_directly(client, model)
        found.append(header(emulator))
    call_directly(client, model)
    assert found[0] == found[2] != found[1]
    assert (len(found[0]), header(emulator)) == (32, None)


def test_under_optimize_the_users_own_wins(emulator):
    with conversation("ann"):
        call_directly(optimize(client_at(emulator, QWEN)), QWEN, extra_headers={"X-Session-Id": "mine"})
    assert header(emulator) == "mine"


def salt(emulator):
    return requests(emulator)[-1].body.get("cache_salt")


@pytest.mark.parametrize("model", [QWEN, "openai:gpt-oss-120b"])
@pytest.mark.parametrize("caches", [True, False])
def test_a_hash_of_the_scope_is_the_salt_even_with_caching_off(emulator, model, caches):
    salts = []
    for scope in ("bakery", "garage", "bakery", ""):
        start(emulator, model, client=client_at(emulator, model), cache={"scope": scope, "enabled": caches}).send("Hi")
        salts.append(salt(emulator))
    assert salts[0] == salts[2] != salts[1]
    assert (len(salts[0]), salts[3]) == (64, None)


@pytest.mark.parametrize("caches", [True, False])
def test_optimize_sends_the_same_salt(emulator, caches):
    cache = {"scope": "bakery", "enabled": caches}
    start(emulator, QWEN, client=client_at(emulator, QWEN), cache=cache).send("Hi")
    expected = salt(emulator)
    call_directly(optimize(client_at(emulator, QWEN), config=Config(prompt_cache=cache)), QWEN)
    assert salt(emulator) == expected


@pytest.mark.parametrize(
    ("model", "url"),
    [
        (CHAT, GATEWAY),
        (QWEN, "https://api.groq.com/openai/v1"),
        (QWEN, "https://api.fireworks.ai/inference/v1"),
        ("openai-chat:gemini-3.8-flash", "https://generativelanguage.googleapis.com/v1beta/openai"),
    ],
)
def test_openais_models_and_known_hosts_get_no_salt(emulator, model, url):
    start(emulator, model, client=client_at(emulator, model, url), cache={"scope": "bakery"}).send("Hi")
    assert salt(emulator) is None


def test_a_refused_salt_is_dropped_once(emulator):
    emulator.refuse("cache_salt")
    chat = start(emulator, QWEN, client=client_at(emulator, QWEN), cache={"scope": "bakery"})
    chat.send("one")
    chat.send("two")
    assert [exchange.status for exchange in requests(emulator)] == [400, 200, 200]
    assert [event.feature for event in events(chat, "cache.fallback")] == ["cache_salt"]


def test_an_error_that_quotes_the_body_does_not_cost_the_salt(emulator):
    emulator.fail(400, "prompt_cache_key is not permitted, in {'cache_salt': 'abc'}")
    start(emulator, QWEN, client=client_at(emulator, QWEN), cache={"scope": "bakery"}).send("one")
    assert salt(emulator)


@pytest.mark.parametrize("caches", [True, False])
def test_optimize_drops_a_refused_salt_once(emulator, caches):
    emulator.refuse("cache_salt")
    client = optimize(client_at(emulator, QWEN), config=Config(prompt_cache={"scope": "bakery", "enabled": caches}))
    for _ in range(2):
        call_directly(client, QWEN)
    assert [exchange.status for exchange in requests(emulator)] == [400, 200, 200]


def test_a_passing_error_that_quotes_the_salt_does_not_turn_it_off(emulator):
    chat = start(emulator, QWEN, client=client_at(emulator, QWEN), cache={"scope": "bakery", "enabled": False})
    emulator.fail(400, 'Unexpected state. The body was {"model": "m", "cache_salt": "abc"}')
    with pytest.raises(Exception, match="Unexpected state"):
        chat.send("one")
    chat.send("one")
    assert salt(emulator)


def test_a_refusal_of_the_salt_is_known_beside_a_quoted_body(emulator, caplog):
    emulator.refuse("cache_salt", "Unknown field: cache_salt. The body was {'tool_choice': 'auto', 'cache_salt': 'a'}")
    assert start(emulator, QWEN, client=client_at(emulator, QWEN), cache={"scope": "bakery"}).send("one").text
    assert "refuses cache_salt" in caplog.text


def test_optimize_goes_on_where_the_salt_is_refused_without_a_word(emulator):
    emulator.refuse("cache_salt", "Bad request")
    client = optimize(client_at(emulator, QWEN), config=Config(prompt_cache={"scope": "bakery"}))
    for _ in range(6):
        call_directly(client, QWEN)
    assert sum(exchange.status == 200 for exchange in requests(emulator)) == 6
