"""Neither Ctrl-C nor the garbage collector leaves anything that holds up a later request."""

import asyncio
import gc
import queue
import threading
from itertools import count

import httpx2

from interrupting import interrupted
from support import ANTHROPIC, RULES
from warmprefix import Conversation
from warmprefix.toolkit import Twin, current_attempt
from warmprefix_optimize import optimize


def test_a_dropped_request_frees_its_twins_outside_the_collector(monkeypatch):
    releasers = queue.SimpleQueue()
    release = Twin.release

    def noting_release(twin, cached):
        release(twin, cached)
        releasers.put(threading.get_ident())

    async def never_answer(request):
        await asyncio.Future()

    async def post_and_drop():
        client = optimize(httpx2.AsyncClient(transport=httpx2.MockTransport(never_answer)))
        body = {"model": "claude-opus-5-5", "system": RULES, "messages": [{"role": "user", "content": "Hi"}]}
        request = client.post("http://mock.invalid/v1/messages", json=body)
        request.send(None)
        cycle = [request]
        cycle.append(cycle)
        del request, cycle
        gc.collect()

    monkeypatch.setattr(Twin, "release", noting_release)
    asyncio.run(post_and_drop())
    assert releasers.get(timeout=60) != threading.get_ident()


def test_ctrl_c_in_a_conversation_does_not_turn_optimize_off(emulator):
    client = emulator.client(ANTHROPIC)
    Conversation(ANTHROPIC, client=client).send("Hi")  # So that no interrupt lands in an import.
    for moment in count(1):
        chat = Conversation(ANTHROPIC, client=client)
        if not interrupted(lambda chat=chat: chat.send("Hi"), moment):
            break
        assert not current_attempt().managed
