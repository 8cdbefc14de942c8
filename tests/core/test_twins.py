import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import ANTHROPIC, MODELS, RULES, requests, start
from warmprefix import Adapter, Config, Conversation, Layer, Message, Reply, Text, hookimpl
from warmprefix_testing import Emulator

REPORT = [{"role": "user", "content": "A long report. " * 2000}, {"role": "assistant", "content": "Read."}]


def cold_requests(emulator):
    return sum(request.cached_tokens < 0.9 * request.input_tokens for request in requests(emulator))


@pytest.mark.parametrize("model", MODELS)
def test_one_thread_of_a_fan_out_writes_the_shared_history(model):
    emulator = Emulator(latency=0.1)
    chat = start(emulator, model, history=REPORT)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: chat.fork().send(f"Question {n}"), range(6)))
    assert cold_requests(emulator) == 1


@pytest.mark.parametrize(("seconds", "cold"), [(10, 1), (0, 6)])
def test_tasks_wait_unless_that_is_turned_off(seconds, cold):
    emulator = Emulator(latency=0.3)
    chats = [start(emulator, ANTHROPIC, cache={"coalesce_seconds": seconds}, asynchronous=True) for _ in range(6)]

    async def fan_out():
        await asyncio.gather(*(chat.aask(f"Question {n}") for n, chat in enumerate(chats)))

    asyncio.run(fan_out())
    assert cold_requests(emulator) == 1 if cold == 1 else cold_requests(emulator) > 1


class Gated(Adapter):
    """Its client decides when each request ends."""

    name = "gated"

    def encode(self, request):
        return {"text": request.messages[-1].text}

    def call(self, body):
        raise NotImplementedError

    async def acall(self, body):
        await self.client(body["text"])

    def decode(self, raw):
        return Reply(message=Message(role="assistant", parts=[Text(text="ok")]))

    @staticmethod
    @hookimpl
    def register_adapters():
        return [Gated]


class Server:
    def __init__(self):
        self.arrived = []
        self.gates = {}

    async def __call__(self, text):
        self.arrived.append(text)
        await self.gates.setdefault(text, asyncio.Future())

    async def begin(self, text, rules=RULES, **cache):
        layers = [Layer(id="rules", render=rules)]
        config = Config(prompt_cache=cache)
        chat = Conversation("gated:x", client=self, layers=layers, config=config, plugins=[Gated("x")])
        task = asyncio.create_task(chat.asend(text))
        await settle()
        return task


async def settle():
    for _ in range(20):
        await asyncio.sleep(0)


@pytest.mark.parametrize("end", ["reply", "failure", "cancel"])
def test_twins_hold_no_thread_and_go_together_when_the_first_ends(end):
    async def main():
        server = Server()
        threads = threading.active_count()
        tasks = [await server.begin(text) for text in "abc"]
        assert (server.arrived, threading.active_count() <= threads) == (["a"], True)
        if end == "reply":
            server.gates["a"].set_result(None)
        elif end == "failure":
            server.gates["a"].set_exception(OSError())
        else:
            tasks[0].cancel()
        await settle()
        assert server.arrived == ["a", "b", "c"]

    asyncio.run(main())


def test_a_twin_goes_after_its_time():
    async def main():
        server = Server()
        tasks = [await server.begin(text, coalesce_seconds=0.01) for text in "ab"]
        await asyncio.sleep(0.05)
        await settle()
        assert server.arrived == ["a", "b"]
        assert not tasks[0].done()

    asyncio.run(main())


def test_warm_different_and_short_prefixes_never_wait():
    async def main():
        server = Server()
        first = await server.begin("first")
        server.gates["first"].set_result(None)
        await first
        prefixes = [RULES, RULES, "A" + RULES, "B" + RULES, "Short.", "Short."]
        for number, rules in enumerate(prefixes):
            await server.begin(str(number), rules)
        assert len(server.arrived) == 1 + len(prefixes)

    asyncio.run(main())


def test_requests_wait_only_within_their_scope():
    async def main():
        server = Server()
        scopes = {"a": "acme", "b": "globex", "c": "", "d": "acme", "e": "globex"}
        tasks = [await server.begin(text, scope=scope) for text, scope in scopes.items()]
        assert server.arrived == ["a", "b", "c"]
        server.gates["b"].set_result(None)
        await tasks[1]
        await settle()
        assert server.arrived == ["a", "b", "c", "e"]

    asyncio.run(main())


def test_a_prefix_that_is_warm_in_one_scope_is_cold_in_another():
    async def main():
        server = Server()
        first = await server.begin("a", scope="acme")
        server.gates["a"].set_result(None)
        await first
        tasks = [await server.begin(text, scope="globex") for text in "bc"]
        assert server.arrived == ["a", "b"]
        assert not any(task.done() for task in tasks)

    asyncio.run(main())


def test_the_wait_is_no_setting_of_the_prefix(emulator):
    chat = start(emulator, ANTHROPIC)
    chat.send("one")
    config = Config(prompt_cache={"gemini_strategy": "implicit", "coalesce_seconds": 1})
    assert Conversation.loads(chat.dumps(), config=config).preview("two") == chat.preview("two")
