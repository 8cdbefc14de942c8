"""`optimize` without pinning: order, markers, keys and twins."""

import asyncio
import copy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from optimize.agents import APIS, MODELS, SCHEMA, Agent, bill, notes_in, system_of, text_of, tools_of
from support import ANTHROPIC, ROOT, RULES, reads_all, start
from warmprefix import Config, ConfigError
from warmprefix.toolkit import Twin
from warmprefix_optimize import optimize
from warmprefix_testing import Emulator

each_api = pytest.mark.parametrize("api", APIS)
MARKER = {"type": "ephemeral"}
HOUR = {"type": "ephemeral", "ttl": "1h"}


def ask(client, system, *messages, **options):
    roles = ["user", "assistant"] * len(messages)
    history = [{"role": role, "content": content} for role, content in zip(roles, messages, strict=False)]
    return client.messages.create(model=MODELS["anthropic"], max_tokens=9, system=system, messages=history, **options)


def marked(text, marker=MARKER):
    return [{"type": "text", "text": text, "cache_control": marker}]


@each_api
def test_shuffled_tools_and_keys_keep_their_first_order(emulator, api):
    agent = Agent(api, optimize(emulator.client(api)))
    first = SCHEMA | {"required": ["path", "line"]}
    other = {"required": ["line", "path"], "properties": dict(reversed(SCHEMA["properties"].items())), "type": "object"}

    agent.step(RULES, ["read", "edit", "grep"], first)
    agent.step(RULES, ["grep", "read", "edit"], other)

    assert tools_of(emulator.exchanges[1]) == ["read", "edit", "grep"]
    assert '"properties": {"path": {"type": "string"}, "line"' in text_of(emulator.exchanges[1])
    assert reads_all(emulator)


def test_another_set_of_tools_or_another_account_keeps_its_own_order(emulator):
    client = optimize(emulator.client("openai"))
    Agent("openai", client).step(RULES, ["read", "edit", "grep"])
    Agent("openai", client).step(RULES, ["grep", "read"])
    Agent("openai", client.with_options(api_key="another")).step(RULES, ["edit", "grep", "read"])
    assert [tools_of(exchange) for exchange in emulator.exchanges[1:]] == [["grep", "read"], ["edit", "grep", "read"]]


def test_markers_on_reordered_tools_keep_their_places(emulator):
    client = optimize(emulator.client("anthropic"))
    for names in ("abc", "cba"):
        tools = [{"name": name, "input_schema": SCHEMA} for name in names]
        tools[0]["cache_control"], tools[2]["cache_control"] = HOUR, MARKER
        ask(client, RULES, "Hi", tools=tools)
    sent = [(tool["name"], tool.get("cache_control")) for tool in emulator.exchanges[1].body["tools"]]
    assert (sent[0], sent[2]) == (("a", HOUR), ("c", MARKER))


@each_api
def test_the_system_prompt_goes_as_given_and_the_callers_objects_stay(emulator, api):
    agent = Agent(api, optimize(emulator.client(api)))
    agent.step(f"{RULES}\nStep 1.")
    history, schema = copy.deepcopy(agent.history), copy.deepcopy(SCHEMA)

    agent.post(f"{RULES}\nStep 2.", ["read", "grep", "edit"])

    assert system_of(emulator.exchanges[1]) == f"{RULES}\nStep 2."
    assert not notes_in(emulator.exchanges[1])
    assert (history, schema) == (agent.history, SCHEMA)


def test_a_body_with_no_marker_to_spare_goes_byte_for_byte(emulator):
    for client in (emulator.client("anthropic"), optimize(emulator.client("anthropic"))):
        ask(client, marked(RULES) + marked("More."), marked("Héllo"), "Yes?", marked("Go on"))
    assert emulator.exchanges[0].content == emulator.exchanges[1].content


def test_a_caller_that_marks_only_its_system_prompt_gets_its_history_cached(emulator):
    agent = Agent("anthropic", optimize(emulator.client("anthropic")))
    for _ in range(2):
        agent.step(marked(RULES, HOUR))
    assert reads_all(emulator)


def test_many_parallel_results_do_not_put_the_last_entry_out_of_reach(emulator):
    client = optimize(emulator.client("anthropic"))
    ask(client, RULES, "Hi")
    ask(client, RULES, "Hi", "Yes?", [{"type": "text", "text": f"Part {n}"} for n in range(40)])
    assert reads_all(emulator)


def test_examples_before_a_changing_question_are_cached(emulator):
    client = optimize(emulator.client("anthropic"))
    for number in range(3):
        ask(client, "Classify.", RULES, "Understood.", f"Case {number}")
    assert emulator.exchanges[2].cached_tokens > 0.99 * emulator.exchanges[2].input_tokens


def tuned_chat(client):
    for turns in range(8):
        earlier = [text for n in range(turns) for text in (f"Question {n}", "OK.")]
        ask(client, marked(RULES), *earlier, marked(f"Question {turns}"))


def tuned_documents(client):
    for number in range(8):
        ask(client, marked(RULES), f"Document {number}\n{RULES}")


def tuned_with_a_clock(client):
    for number in range(8):
        ask(client, [*marked(RULES), {"type": "text", "text": f"Time {number}\n{RULES}"}], "Hi")


@pytest.mark.parametrize("loop", [tuned_chat, tuned_documents, tuned_with_a_clock])
def test_a_tuned_caller_pays_no_more(emulator, loop):
    plain = Emulator(respond=emulator.respond)
    loop(plain.client("anthropic"))
    loop(optimize(emulator.client("anthropic")))
    assert bill(emulator) <= bill(plain)


def test_an_unpinned_clock_is_soon_left_unwritten(emulator):
    agent = Agent("anthropic", optimize(emulator.client("anthropic")))
    for number in range(8):
        agent.step(f"Step {number}.\n{RULES}")
    assert [exchange.written_tokens > 0 for exchange in emulator.exchanges] == [True] * 5 + [False] * 3


def test_the_routing_key_outlasts_a_new_system_prompt_and_yields_to_the_callers(emulator):
    agent = Agent("openai-chat", optimize(emulator.client("openai")))
    for number in range(7):
        agent.step(f"{RULES}\nStep {number}.")
    agent.step(RULES, prompt_cache_key="mine")
    *ours, theirs = [exchange.body["prompt_cache_key"] for exchange in emulator.exchanges]
    assert (len(set(ours)), theirs) == (1, "mine")


@each_api
@pytest.mark.parametrize("asynchronous", [False, True])
def test_twins_wait_for_the_first(emulator, api, asynchronous):
    emulator.latency = 0.3
    client = optimize(emulator.client(api, asynchronous))
    model = "gpt-5.4" if api == "openai" else None  # Later models cannot be told to cache `instructions` alone.
    agents = [Agent(api, client, asynchronous=asynchronous, model=model, first=f"Task {n}") for n in range(4)]

    async def together():
        await asyncio.gather(*(agent.astep(RULES) for agent in agents))

    if asynchronous:
        asyncio.run(together())
    else:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda agent: agent.step(RULES), agents))
    assert [exchange.cached_tokens > 0 for exchange in emulator.exchanges] == [False, True, True, True]


@pytest.mark.parametrize("api", ["anthropic", "bedrock"])
def test_twins_wait_at_the_callers_own_marker(emulator, api):
    emulator.latency = 0.3
    client = optimize(emulator.client(api))
    system = marked(RULES) if api == "anthropic" else [{"text": RULES}, {"cachePoint": {"type": "default"}}]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: Agent(api, client, first=f"Task {number}").post(system, ()), range(4)))
    assert sum(exchange.written_tokens > 1000 for exchange in emulator.exchanges) == 1


@pytest.mark.parametrize(
    ("api", "options", "config", "expected"),
    [
        ("anthropic", {"timeout": 1}, None, 0.5),
        ("openai", {"timeout": httpx2.Timeout(60, read=3)}, None, 1.5),
        ("openai-chat", {"timeout": None}, None, 10),
        ("gemini", {}, Config(prompt_cache={"coalesce_seconds": 2}), 2),
        ("bedrock", {}, Config(prompt_cache={"coalesce_seconds": 100}), 30),
    ],
)
def test_a_twin_waits_for_half_the_callers_timeout_at_most(emulator, monkeypatch, api, options, config, expected):
    waits = []
    monkeypatch.setattr(Twin, "must_wait", True)
    monkeypatch.setattr(Twin, "wait", lambda _, seconds: waits.append(seconds))
    Agent(api, optimize(emulator.client(api), config=config)).post(RULES, **options)
    assert waits == [expected]


def test_so_does_a_conversation(emulator, monkeypatch):
    waits = []
    monkeypatch.setattr(Twin, "must_wait", True)
    monkeypatch.setattr(Twin, "wait", lambda _, seconds: waits.append(seconds))
    start(emulator, ANTHROPIC, options={"timeout": 3}).send("Hi")
    start(emulator, ANTHROPIC, client=emulator.client("anthropic", timeout=4)).send("Hi")
    assert waits == [1.5, 2]


def test_twins_go_on_when_the_first_is_cancelled(emulator):
    emulator.latency = 0.2
    client = optimize(emulator.client("anthropic", asynchronous=True))

    async def cancel_the_first():
        first = asyncio.create_task(Agent("anthropic", client).astep(RULES))
        while not emulator.exchanges:
            await asyncio.sleep(0.01)
        second = asyncio.create_task(Agent("anthropic", client).astep(RULES))
        await asyncio.sleep(0.05)
        first.cancel()
        await asyncio.wait_for(second, 8)

    asyncio.run(cancel_the_first())
    assert len(emulator.exchanges) == 2


def test_requests_on_a_warm_prefix_do_not_wait(emulator):
    client = optimize(emulator.client("anthropic", asynchronous=True))
    arrived = []

    async def warm_and_fan_out():
        await ask(client, RULES, RULES)
        emulator.latency = 0.3
        emulator.respond = lambda _: arrived.append(len(emulator.exchanges)) or "OK."
        await asyncio.gather(*(ask(client, RULES, RULES, "OK.", "Go on") for _ in range(3)))

    asyncio.run(warm_and_fan_out())
    assert arrived == [4, 4, 4]


@each_api
def test_a_conversations_requests_are_left_alone(emulator, api):
    model = f"{api}:{MODELS[api]}"
    for client in (emulator.client(api), optimize(emulator.client(api), pin_system=True)):
        start(emulator, model, client=client, cache={"enabled": False}).send("Hi")
    assert emulator.exchanges[0].content == emulator.exchanges[1].content


def test_what_cannot_be_optimized_is_named():
    with pytest.raises(ConfigError, match="Cannot optimize a str"):
        optimize("client")


def test_optimize_all_reaches_clients_made_before_and_after_and_yields_to_a_clients_own_options():
    script = """
import httpx2
from optimize.agents import APIS, CALL, Agent, notes_in
from warmprefix_optimize import optimize, optimize_all
from warmprefix_testing import Emulator

emulator = Emulator(respond=lambda _: CALL)
before, own = emulator.client("anthropic"), optimize(emulator.client("anthropic"))
optimize_all()
optimize_all(pin_system=True)
for api, client in [("anthropic", own), ("anthropic", before), *((api, emulator.client(api)) for api in APIS)]:
    agent = Agent(api, client)
    agent.step("One.")
    agent.step("Two.")
    print(len(notes_in(emulator.exchanges[-1])), end="")
body = {"model": "gpt-4.1", "messages": [{"role": "user", "content": "Hi"}]}
httpx2.Client(transport=emulator.transport).post("http://emulator.invalid/v1/chat/completions", json=body)
print("", "prompt_cache_key" in emulator.exchanges[-1].body)
"""

    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT / "tests")
    assert (result.stdout, result.stderr) == ("011111 True\n", "")
