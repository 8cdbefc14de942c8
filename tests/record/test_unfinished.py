"""A request that was posted is in the log however it ends, and what it cost is unknown and not zero."""

import asyncio
import gc
import signal
import sys
import threading

import httpx2
import pytest

from explain.loops import APIS, explain, run
from record.test_watch import call, end_a_stream_early, lines, post
from warmprefix_optimize import optimize
from warmprefix_record import watch
from warmprefix_testing import Emulator

each_api = pytest.mark.parametrize("api", APIS)
BODY = {"model": "claude-opus-5-5", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}


@pytest.fixture
def log(tmp_path):
    return tmp_path / "calls.jsonl"


def served_by(handler, api, asynchronous=False):
    emulator = Emulator()
    emulator.transport = httpx2.MockTransport(handler)
    return emulator.client(api, asynchronous)


def assert_cost_is_unknown(log):
    report = explain(log)
    assert (report["cost"]["paid"], report["requests_without_output"]) == (None, 1)
    assert report["requests"][-1]["output_unknown"]
    assert "cost is unknown" in run("explain", log).stdout
    return report


@each_api
@pytest.mark.parametrize("how", ["closed", "dropped", "cut"])
def test_a_stream_that_ends_early_makes_the_total_unknown(log, api, how):
    emulator = Emulator(respond=lambda _: "word " * 200)
    client = watch(optimize(emulator.client(api)), log)
    call(api, client, stream=True)
    known = explain(log)["cost"]
    assert known["paid"] == known["paid_at_least"] > 0

    if how == "cut":
        emulator.cut_stream(2)
    end_a_stream_early(api, client, how)

    assert assert_cost_is_unknown(log)["cost"]["paid_at_least"] >= known["paid"]


@pytest.mark.parametrize(
    ("path", "chunk"),
    [
        (
            "v1/chat/completions",
            '{"choices": [{"delta": {"content": "A"}}], "usage": {"prompt_tokens": 5, "completion_tokens": 1}}',
        ),
        (
            "v1beta/models/gemini-2.5-flash:streamGenerateContent",
            '{"candidates": [{"content": {}}], "usageMetadata": {"promptTokenCount": 5, "candidatesTokenCount": 1}}',
        ),
    ],
)
def test_a_running_count_is_not_taken_for_the_whole_output(log, path, chunk):
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, text=f"data: {chunk}\n\n"))
    body = BODY if "chat" in path else {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}
    watch(httpx2.Client(transport=transport), log).post(f"http://mock.invalid/{path}", json=body)
    assert assert_cost_is_unknown(log)["input_tokens"] == 5


@each_api
@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("error", [httpx2.ReadTimeout, httpx2.RemoteProtocolError, httpx2.ConnectError])
def test_a_request_without_an_answer_counts_unless_it_never_left(log, api, asynchronous, error):
    def fail(request):
        raise error("No answer")

    with pytest.raises(Exception, match=r"No answer|timed out|Connection error"):
        call(api, watch(served_by(fail, api, asynchronous), log), asynchronous=asynchronous)
    if error is httpx2.ConnectError:
        assert not log.exists()
    else:
        assert assert_cost_is_unknown(log)["requests_without_input"] == 1


@each_api
def test_a_request_that_is_cancelled_while_it_waits_counts(log, api):
    async def cancel(request):
        asyncio.current_task().cancel()
        await asyncio.sleep(0)

    with pytest.raises(asyncio.CancelledError):
        call(api, watch(served_by(cancel, api, asynchronous=True), log), asynchronous=True)
    assert_cost_is_unknown(log)


@each_api
def test_ctrl_c_counts_the_request_and_holds_up_no_other(emulator, log, api, monkeypatch):
    inner, signals = emulator.transport, [signal.SIGINT]

    def interrupt_once(request):
        if signals:
            signal.raise_signal(signals.pop())
        return inner.handle_request(request)

    client = watch(optimize(served_by(interrupt_once, api)), log)
    with pytest.raises(KeyboardInterrupt):
        post(api, client)
    assert_cost_is_unknown(log)

    monkeypatch.setattr("warmprefix.toolkit.Twin.wait", lambda *_: pytest.fail("It waited for the interrupted one"))
    post(api, client)
    assert lines(log)[1]["usage"]["output_observed"]


def test_a_response_that_cannot_be_read_counts(log):
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json={"usage": {"input_tokens": "many"}}))
    watch(httpx2.Client(transport=transport), log).post("http://mock.invalid/v1/messages", json=BODY)
    assert_cost_is_unknown(log)


def test_a_redirected_request_counts_once(log):
    class Redirecting(httpx2.BaseTransport):
        def handle_request(self, request):
            if request.url.path.startswith("/old"):
                return httpx2.Response(307, headers={"location": "/v1/messages"})
            return httpx2.Response(200, json={"usage": {"input_tokens": 5, "output_tokens": 1}})

    client = watch(httpx2.Client(transport=Redirecting(), follow_redirects=True), log)
    client.post("http://mock.invalid/old/messages", json=BODY)
    assert [line["usage"]["input_tokens"] for line in lines(log)] == [5]


@each_api
def test_collecting_a_dropped_stream_takes_no_lock(emulator, log, api):
    client = watch(optimize(emulator.client(api)), log)
    cycle = [post(api, client, stream=True)]
    next(cycle[0])
    cycle.append(cycle)
    locks = (type(threading.Lock()), type(threading.RLock()))
    takers = []

    def notice(frame, event, function):
        if event == "c_call" and isinstance(getattr(function, "__self__", None), locks):
            callers = []
            while frame:
                callers.append(frame.f_globals["__name__"])
                frame = frame.f_back
            takers.extend(name for name in callers if name.startswith(("warmprefix_record._w", "warmprefix_optimize")))

    sys.setprofile(notice)
    try:
        del cycle
        gc.collect()
    finally:
        sys.setprofile(None)
    assert (takers, len(lines(log))) == ([], 1)


def test_prompts_go_into_no_file_that_others_can_read(emulator, log):
    log.touch()
    log.chmod(0o644)
    post("openai", watch(emulator.client("openai"), log))
    assert log.stat().st_mode & 0o777 == 0o644
    post("openai", watch(emulator.client("openai"), log, bodies=True))
    assert log.stat().st_mode & 0o777 == 0o600
