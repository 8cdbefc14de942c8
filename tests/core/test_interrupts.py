"""An interrupt loses nothing that was acknowledged and leaves nothing in flight; what was posted is counted."""

import asyncio
import gc
import signal
import socket
import sys
import threading
import time
from contextvars import ContextVar
from itertools import count

import httpx2
import pytest

from drives import every_drive, send, stream
from interrupting import interrupted
from support import ANTHROPIC, GEMINI, MODELS, calling, events, start
from warmprefix import Conversation, Layer, hookimpl
from warmprefix_anthropic import AnthropicAdapter
from warmprefix_cli.targets import server_client
from warmprefix_prices import Meter

every_model = pytest.mark.parametrize("model", MODELS)
SMALL = {"layers": [Layer(id="rules", render="Be brief.")], "tools": []}


@pytest.mark.parametrize(
    ("action", "every"),
    [
        (lambda chat: send(chat, "two"), 7),
        (lambda chat: stream(chat, "two"), 11),
        (lambda chat: chat.compact(keep=0), 13),
        (lambda chat: chat.add("two"), 1),
        (Conversation.rewind, 1),
        (Conversation.dumps, 1),
    ],
    ids=["send", "stream", "compact", "add", "rewind", "dumps"],
)
def test_after_ctrl_c_at_any_point_the_journal_is_the_conversation(emulator, tmp_path, action, every):
    client = emulator.client(ANTHROPIC)
    for moment in count(1, every):
        path = tmp_path / str(moment)
        with Conversation(ANTHROPIC, client=client, journal=path, **SMALL) as chat:
            chat.send("one")
            before = chat.messages
            if not interrupted(lambda chat=chat: action(chat), moment):
                break
            after = chat.messages
            assert len(after) != len(before) or after == before
            chat.send("three")
        assert Conversation.loads(path.read_text()).messages == chat.messages
        assert path.read_text() == chat.dumps()
    assert moment > every


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no timer signal")
@every_model
def test_a_run_under_a_hail_of_timeouts_keeps_every_acknowledged_step(emulator, tmp_path, model):
    class Timeout(BaseException):
        pass

    def ring(number, frame):
        if frame.f_globals.get("__name__", "").startswith("warmprefix."):
            raise Timeout

    acknowledged = []
    old = signal.signal(signal.SIGVTALRM, ring)
    with start(emulator, model, journal=tmp_path / "j", **SMALL) as chat:
        for step in range(150):
            try:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.0005 * (1 + step % 9))
                chat.send(f"step {step}")
                acknowledged.append(f"step {step}")
            except Timeout:
                pass
            finally:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, old)
    kept = Conversation.loads((tmp_path / "j").read_text()).messages
    assert kept == chat.messages
    assert set(acknowledged) <= {message.text for message in kept}


@pytest.fixture
def stalling_server(emulator):
    """Sends the emulator's stream up to its first text, and then nothing until the test ends."""

    def serve(listener):
        connection, _ = listener.accept()
        with connection, connection.makefile("rb") as reader:
            _, path, _ = reader.readline().decode().split()
            headers = dict(line.decode().strip().lower().split(": ", 1) for line in iter(reader.readline, b"\r\n"))
            request = httpx2.Request(
                "POST", f"http://emulator{path}", headers=headers, content=reader.read(int(headers["content-length"]))
            )
            body = emulator.transport.handle_request(request).read().replace(b"\r\n", b"\n")
            end = body.index(b"\n\n", body.index(b"First")) + 2
            connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n" + body[:end])
            still_stalled.append(finished.wait(20))

    finished, still_stalled = threading.Event(), []
    emulator.strict = False
    emulator.script("First" + " and more" * 50)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = threading.Thread(target=serve, args=[listener])
        server.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finished.set()
        server.join()
    assert still_stalled == [True], "The stream ended only because the server gave up."


@every_model
@pytest.mark.parametrize("asynchronous", [False, True])
def test_stop_ends_a_stalled_stream_and_keeps_its_text(emulator, stalling_server, model, asynchronous):
    async def read():
        async with chat.astream("go") as pieces:
            stops = [asyncio.create_task(stop_soon(pieces)) async for _ in pieces]
            await asyncio.gather(*stops)

    async def stop_soon(pieces):
        await asyncio.sleep(0.05)
        await pieces.stop()

    chat = start(emulator, model, client=server_client(model.partition(":")[0], stalling_server))
    if asynchronous:
        asyncio.run(read())
    else:
        with chat.stream("go") as pieces:
            for _ in pieces:
                threading.Timer(0.05, pieces.stop).start()
    assert [message.text[:5] for message in chat.messages] == ["go", "First"]


def test_a_dropped_stream_can_be_collected_at_any_point_of_another_request(emulator, monkeypatch):
    def collecting_clock():
        gc.collect()
        return now()

    def chunks():
        with start(emulator, ANTHROPIC).stream("go") as pieces:
            yield from pieces

    now = time.time
    other = start(emulator, ANTHROPIC)
    emulator.script("A reply that comes in several pieces.")
    cycle = [chunks()]
    cycle.append(cycle)
    next(cycle[0])
    del cycle
    monkeypatch.setattr(time, "time", collecting_clock)
    sending = threading.Thread(target=other.send, args=["hi"], daemon=True)
    sending.start()
    sending.join(20)
    assert len(other.messages) == 2


@every_model
@pytest.mark.parametrize("asynchronous", [False, True])
def test_an_abandoned_stream_makes_the_total_unknown(emulator, model, asynchronous):
    async def leave():
        async with chat.astream("go") as pieces:
            await anext(aiter(pieces))

    meter = Meter()
    chat = start(emulator, model, plugins=[meter], asynchronous=asynchronous)
    emulator.script("A reply that comes in several pieces.")
    if asynchronous:
        asyncio.run(leave())
    else:
        with chat.stream("go") as pieces:
            next(iter(pieces))
    assert meter.paid is None
    assert Conversation.loads(chat.dumps()).usage.incomplete_requests == 1
    assert [event.error for event in events(chat, "model.error")] == ["Abandoned"]


@every_model
@every_drive
def test_a_refused_request_leaves_the_total_known(emulator, model, drive):
    meter = Meter()
    chat = start(emulator, model, plugins=[meter])
    drive(chat, "one")
    paid, usage = meter.paid, chat.usage
    emulator.fail(400, "No")
    with pytest.raises(Exception, match="No"):
        drive(chat, "two")
    assert (meter.paid, chat.usage) == (paid, usage)


@every_model
@pytest.mark.parametrize(("error", "unknown"), [(httpx2.ReadTimeout, 1), (httpx2.ConnectError, 0)])
def test_a_lost_answer_is_unknown_unless_the_request_never_left(emulator, model, error, unknown):
    def lose(request):
        raise error("Lost")

    emulator.transport = httpx2.MockTransport(lose)
    chat = start(emulator, model)
    with pytest.raises(Exception, match=r"(?i)lost|timed out|connection"):
        chat.send("go")
    assert chat.usage.incomplete_requests == unknown


@every_model
@every_drive
@pytest.mark.parametrize(("failure", "unknown"), [("timeout", 1), (504, 1), (503, 0)])
def test_a_try_that_the_sdk_repeats_is_unknown_if_it_may_have_been_served(emulator, model, drive, failure, unknown):
    def fail_once(request):
        if next(tries):
            return served.handle_request(request)
        if failure == "timeout":
            raise httpx2.ReadTimeout("Lost")
        return httpx2.Response(failure, json={"error": {"code": failure}}, headers={"retry-after-ms": "1"})

    tries, served, meter = count(), emulator.transport, Meter()
    emulator.transport = httpx2.MockTransport(fail_once)
    gemini_retries = {"http_options": {"retry_options": {"attempts": 2, "initial_delay": 0.001, "jitter": 0.001}}}
    client = emulator.client(model, **gemini_retries if model == GEMINI else {"max_retries": 1})
    chat = start(emulator, model, client=client, plugins=[meter])
    assert drive(chat, "go").usage.incomplete_requests == 0
    assert (chat.usage.incomplete_requests, meter.paid is None) == (unknown, bool(unknown))
    assert meter.paid_at_least > 0


def test_an_adapters_stream_keeps_its_context_variables(emulator):
    class Traced(AnthropicAdapter):
        name = "traced"

        def stream(self, body):
            token = span.set("open")
            yield from super().stream(body)
            span.reset(token)

    class Plugin:
        @hookimpl
        def register_adapters(self):
            return [Traced]

    span = ContextVar("span")
    emulator.script("A reply that comes in several pieces.")
    chat = Conversation("traced:claude-opus-5-5", client=emulator.client(ANTHROPIC), plugins=[Plugin()])
    assert stream(chat, "go").stop_reason == "stop"


def test_slow_tools_do_not_hold_up_another_users_layers(emulator):
    def grep(path: str) -> str:
        """Search."""
        return str(released.wait(20))

    async def run():
        chat = start(emulator, GEMINI, tools=[grep], asynchronous=True)
        emulator.script(calling())
        [call] = (await chat.asend("go")).tool_calls
        slow = [asyncio.create_task(chat.arun_tool(call)) for _ in range(50)]
        await start(emulator, ANTHROPIC, Layer(id="user", render=lambda _: "New"), asynchronous=True).asend("hi")
        released.set()
        return {result.text for result in await asyncio.gather(*slow)}

    released = threading.Event()
    assert asyncio.run(run()) == {"True"}
