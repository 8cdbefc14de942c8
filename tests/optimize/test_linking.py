"""Linking is a permission check: no user's system prompt may reach another's request."""

import copy
import random
import re
import string
import uuid
from contextlib import nullcontext

import httpx2
import pytest

from optimize.agents import APIS, CALL, THINK_AND_CALL, Agent, notes_in, system_of, text_of
from warmprefix import ConfigError
from warmprefix.toolkit import Table, reset_memory
from warmprefix_optimize import _links, conversation, optimize
from warmprefix_optimize._ids import looks_random
from warmprefix_testing import Turn

each_api = pytest.mark.parametrize("api", APIS)
RANDOM_ID = "call_x7Kq2LmP9vRt4WzB8nYc3JdF"


def calling(call_id):
    return Turn(tool_calls=[("grep", {}, call_id)])


def prompt(user, version):
    rules = "\n".join(f"Rule {n} holds for everybody." for n in range(10))
    return f"The secret of user-{user} is safe.\nThis is version-{version} now.\n{rules}"


@each_api
@pytest.mark.parametrize("seed", range(3))
def test_interleaved_users_get_their_own_latest_prompt(emulator, api, seed):
    """All say the same words, and the model says the same to all, so that histories are as equal as they can be."""
    rng = random.Random(seed)
    client = optimize(emulator.client(api), pin_system=True)
    agents = [Agent(api, client, stream=rng.random() < 0.5) for _ in range(6)]
    keys = [None, None, None, "a", "b", "c"]
    versions = [0] * 6

    for _ in range(70):
        user = rng.randrange(6)
        agent = agents[user]
        event = rng.choices(["step", "restart", "go back", "forget"], [30, 3, 3, 1])[0]
        if event == "restart":
            del agent.history[1:]
        elif event == "forget":
            reset_memory()
        versions[user] += rng.random() < 0.7
        counted = calling(f"call_{len(agent.history)}")
        turn = rng.choice(["Hello.", "Hello.", CALL, THINK_AND_CALL, counted])
        emulator.respond = lambda _, turn=turn: turn
        first_exchange, length = len(emulator.exchanges), len(agent.history)

        with conversation(keys[user]) if keys[user] else nullcontext():
            agent.step(prompt(user, versions[user]))
        if event == "go back":
            del agent.history[length:]
        elif turn == "Hello.":
            agent.say("Hi")

        for exchange in emulator.exchanges[first_exchange:]:
            assert set(re.findall(r"user-(\d)", text_of(exchange))) == {str(user)}
            told = " ".join([system_of(exchange), *notes_in(exchange)[-1:]])
            assert re.findall(r"version-(\d+)", told)[-1] == str(versions[user])
    assert sum(bool(notes_in(exchange)) for exchange in emulator.exchanges) > 15


def continued_by_another(emulator, api="openai-chat", first=nullcontext, second=nullcontext, **changes):
    """Whether a second caller who holds the first one's transcript is sent the first one's prompt."""
    client = optimize(emulator.client(api), pin_system=True)
    one = Agent(api, client)
    with first():
        one.step(prompt(1, 0))
    model = changes.pop("model", None)
    other = Agent(api, optimize(emulator.client(api, **changes), pin_system=True), model=model)
    other.history = copy.deepcopy(one.history)
    with second():
        other.step(prompt(2, 0))
    return system_of(emulator.exchanges[-1]) == prompt(1, 0)


@each_api
def test_whoever_continues_a_transcript_inherits_its_prompt_but_not_across_accounts(emulator, api):
    emulator._check_signatures = False
    assert continued_by_another(emulator, api)
    assert not continued_by_another(emulator, api, api_key="another")
    assert not continued_by_another(emulator, api, base_url="http://another.invalid/v1")


def test_nor_across_models_organizations_or_keys(emulator):
    assert not continued_by_another(emulator, model="gpt-4o")
    assert not continued_by_another(emulator, organization="another")
    assert not continued_by_another(emulator, first=lambda: conversation(1), second=lambda: conversation(2))
    assert not continued_by_another(emulator, first=lambda: conversation(3))
    assert not continued_by_another(emulator, second=lambda: conversation(4))


@pytest.mark.parametrize("call_id", ["call_0", "functions.grep:0", "call_20261226091501_1"])
def test_a_counted_id_proves_nothing(emulator, call_id):
    emulator.respond = lambda _: calling(call_id)
    assert not continued_by_another(emulator)


@pytest.mark.parametrize("stream", [False, True])
def test_an_id_that_is_issued_twice_proves_nothing(emulator, stream):
    """As by a gateway that replays a stored reply."""
    emulator.respond = lambda _: calling(RANDOM_ID)
    client = optimize(emulator.client("openai-chat"), pin_system=True)
    agents = [Agent("openai-chat", client, stream=stream) for _ in range(2)]
    for user, agent in enumerate(agents):
        agent.step(prompt(user, 0))
    for user, agent in enumerate(agents):
        agent.post(prompt(user, 1))
        assert system_of(emulator.exchanges[-1]) == prompt(user, 1)


def test_an_id_in_the_models_arguments_proves_nothing(emulator):
    emulator.respond = lambda _: Turn(tool_calls=[("grep", {"id": RANDOM_ID, "signature": RANDOM_ID}, "toolu_1")])
    assert not continued_by_another(emulator, "anthropic")


def test_clients_that_authenticate_later_are_told_apart(emulator):
    def post(auth, user, *later):
        messages = [{"role": "system", "content": prompt(user, 0)}, {"role": "user", "content": "Hi"}, *later]
        body = {"model": "gpt-4.1", "messages": messages}
        return client.post("http://emulator.invalid/v1/chat/completions", json=body, auth=auth).json()

    client = optimize(httpx2.Client(transport=emulator.transport), pin_system=True)
    first, second = httpx2.BasicAuth("first", "x"), httpx2.BasicAuth("second", "x")
    reply = post(first, 1)["choices"][0]["message"]
    result = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": "done"}
    for auth, sent in ((second, 2), (first, 1)):
        post(auth, 2, reply, result)
        assert system_of(emulator.exchanges[-1]) == prompt(sent, 0)


def test_two_agents_under_one_key_keep_their_own_prompts(emulator):
    emulator.respond = lambda _: "Hello."
    client = optimize(emulator.client("anthropic"), pin_system=True)
    agents = {role: Agent("anthropic", client) for role in ("You write.", "You review.")}
    with conversation("job"):
        for _ in range(2):
            for role, agent in agents.items():
                agent.step(role)
                agent.say("Go on")
    assert not any(map(notes_in, emulator.exchanges))


@pytest.mark.parametrize("key", [None, "", []])
def test_a_missing_key_is_refused(key):
    with pytest.raises(ConfigError, match="key"), conversation(key):
        pass


def test_real_ids_look_random_and_made_up_ones_do_not():
    rng = random.Random(0)
    letters = string.ascii_letters + string.digits
    real = ["toolu_01" + "".join(rng.choices(letters, k=22)) for _ in range(500)]
    real += [str(uuid.UUID(int=rng.getrandbits(128))) for _ in range(500)]
    assert sum(map(looks_random, real)) > 990
    made_up = [
        "toolu_emu000001000",
        "call_get_weather_forecast_12",
        "getCurrentWeatherForCity1",
        "1766741501123",
        "a1" * 12,
    ]
    assert not any(map(looks_random, [*made_up, str(uuid.UUID(int=77))]))


def test_the_oldest_conversation_is_forgotten_and_goes_on_as_given(emulator, monkeypatch):
    monkeypatch.setattr(_links, "_conversations", Table(10_000, size_of=lambda conversation: conversation.size))
    client = optimize(emulator.client("anthropic"), pin_system=True)
    agents = [Agent("anthropic", client) for _ in range(10)]
    for user, agent in enumerate(agents):
        agent.step(prompt(user, 0))
    for user, version in ((9, 0), (0, 1)):
        agents[user].step(prompt(user, 1))
        assert system_of(emulator.exchanges[-1]) == prompt(user, version)
