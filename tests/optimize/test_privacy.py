"""`pin_system` as a permission check: a request holds its own text and our fixed wording, whatever came before it."""

import asyncio
import copy
import json
import pickle
import random
import re
from collections import Counter
from contextlib import nullcontext

import pytest

from optimize.agents import ALL_APIS, CALL, THINK_AND_CALL, Agent, notes_in, text_of
from support import RULES
from warmprefix import ConfigError
from warmprefix._memory import _tables
from warmprefix.toolkit import reset_memory
from warmprefix_optimize import conversation, optimize
from warmprefix_optimize._key import current_key

OUR_WORDING = re.compile(
    r"</?warmprefix-note>|\[Part \d of this prompt is in a warmprefix-note further on\.\]"
    r"|From the application, not the user: part \d of the (system prompt|instructions)( is empty)?\."
)
TEXT_FIELDS = ("system", "instructions", "text", "content", "output")
SHARED_RULES = [f"Rule {n}: read module {n} before you change it, and run its tests after." for n in range(70)]


@pytest.fixture(autouse=True)
def thinking_may_be_dropped(caplog):
    yield
    caplog.get_records("call")[:] = [each for each in caplog.get_records("call") if "thinking" not in each.getMessage()]


def lines_in(value, field=""):
    if isinstance(value, dict):
        return [line for name, item in value.items() for line in lines_in(item, name)]
    if isinstance(value, list):
        return [line for item in value for line in lines_in(item, field)]
    is_text = isinstance(value, str) and field in TEXT_FIELDS
    return [line.strip() for line in value.splitlines() if line.strip()] if is_text else []


class User:
    """Its prompt has a secret, a clock, a list and a memory, any of which may change, come or go."""

    def __init__(self, number, agent, rng):
        self.agent, self.rng = agent, rng
        self.parts = {"secret": [f"The secret of user-{number} is safe."], "clock": [], "list": [], "memory": []}
        self.name = f"user-{number}"
        self.rules = SHARED_RULES

    def change(self):
        rng, mark = self.rng, f"{self.name}-{self.rng.randrange(1000)}"
        part = rng.choice([*self.parts, "clock", "clock", "agent"])
        if part == "agent":
            self.rules = rng.choice([SHARED_RULES, [f"Law {n} of {self.name}: be brief." for n in range(90)]])
        elif part == "clock":
            self.parts[part] = [f"It is 09:{rng.randrange(60):02} for {self.name}."]
        else:
            self.parts[part] = [f"- {part} {n} of {mark}" for n in range(rng.randrange(4))]

    def system(self):
        parts, rules = self.parts, self.rules
        return "\n".join(
            [*parts["secret"], *rules[:20], *parts["clock"], *rules[20:], *parts["list"], *parts["memory"]]
        )


@pytest.mark.parametrize("api", ALL_APIS)
@pytest.mark.parametrize("seed", range(4))
def test_every_line_sent_is_the_requests_own_and_none_is_lost(emulator, api, seed):
    """All say the same words, take over each other's transcripts, and pass any key."""
    rng = random.Random(seed)
    emulator.respond = lambda _: rng.choice([CALL, THINK_AND_CALL, "Hello."])
    client = optimize(emulator.client(api), pin_system=True)
    users = [User(number, Agent(api, client), rng) for number in range(4)]

    for _ in range(50):
        user = rng.choice(users)
        agent = user.agent
        event = rng.choices(["step", "change", "take over", "restart", "wait", "forget"], [6, 16, 4, 2, 2, 1])[0]
        if event == "change":
            user.change()
        elif event == "take over":
            agent.history = copy.deepcopy(rng.choice(users).agent.history)
        elif event == "restart":
            del agent.history[1:]
        elif event == "wait":
            emulator.advance(rng.choice([200, 900, 5000]))
        elif event == "forget":
            reset_memory()

        given = Counter([*user.system().splitlines(), *lines_in(agent.history)])
        key = rng.choice([None, None, "a", "b"])
        with conversation(key) if key else nullcontext():
            agent.step(user.system())
        body = {name: value for name, value in emulator.exchanges[-1].body.items() if name != "tools"}
        sent = Counter(line for line in lines_in(body) if not OUR_WORDING.fullmatch(line))
        thoughts = {"Let me look."}
        assert set((sent - given) + (given - sent)) <= thoughts
        if emulator.exchanges[-1].response and "done" not in json.dumps(agent.history[-1], default=str):
            agent.say("Go on.")

    assert any(map(notes_in, emulator.exchanges))
    assert all("bound to a different" in json.dumps(refusal.response) for refusal in emulator.refusals)


@pytest.mark.parametrize("api", ALL_APIS)
def test_no_prompt_text_is_remembered(emulator, api):
    agent = Agent(api, optimize(emulator.client(api), pin_system=True), first="Marzipan?\nPlease.")
    for minute in range(3):
        agent.step(f"Marzipan at 09:0{minute}.\n{RULES}\nMarzipan.", result="Marzipan.\nMore.")
    assert notes_in(emulator.exchanges[-1])

    tables = filter(None, (table() for table in _tables.copy()))
    remembered = pickle.dumps([list(table._entries.items()) for table in tables])
    assert len(remembered) > 2000
    assert b"arzipan" not in remembered
    assert b"read module" not in remembered


def test_one_account_learns_nothing_from_another(emulator):
    client = optimize(emulator.client("anthropic"), pin_system=True)
    agent = Agent("anthropic", client)
    for step in range(2):
        agent.step(f"Step {step}.\n{RULES}")
    Agent("anthropic", client.with_options(api_key="another")).step(f"Step 2.\n{RULES}")
    Agent("anthropic", client).step(f"Step 2.\n{RULES}")
    assert ["warmprefix-note" in text_of(exchange) for exchange in emulator.exchanges[2:]] == [False, True]


@pytest.mark.parametrize("key", [None, "", []])
def test_a_missing_key_is_refused(key):
    with pytest.raises(ConfigError, match="key"), conversation(key):
        pass


def keyed(key):
    with conversation(key):
        yield
        yield


def test_a_key_may_end_on_another_thread():
    async def read(items):
        return [await asyncio.to_thread(next, items, "end") for _ in range(3)]

    assert asyncio.run(read(keyed("a"))) == [None, None, "end"]


def test_generators_that_take_turns_leave_no_key_behind():
    with conversation("outer"):
        list(zip(keyed("a"), keyed("b"), strict=True))
        assert current_key() == "outer"
    assert current_key() is None
