"""A managed cache is counted, usable and deleted, whatever happens to the call that asked for it."""

import asyncio
import itertools
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest

from providers.gemini_support import cached, explicit, held, managing, send
from support import GEMINI, events
from warmprefix import hookimpl
from warmprefix.toolkit import reset_memory
from warmprefix_gemini import _manager as manager
from warmprefix_gemini import close_caches

PACKAGE = str(Path(manager.__file__).parent)


def let_the_work_finish():
    for thread in threading.enumerate():
        if thread.name == "warmprefix" and thread.daemon:
            thread.join(30)


def counted_tokens(*chats):
    return sum(event.created_tokens for chat in chats for event in events(chat, "cache.storage"))


def stored_tokens(emulator):
    return sum(cache.tokens for cache in emulator.all_gemini_caches)


def press_ctrl_c_on(arrived):
    def press():
        if arrived.wait(30):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=press).start()


@pytest.fixture
def ctrl_c():
    if not hasattr(signal, "pthread_kill"):
        pytest.skip("no signals for threads here")
    return press_ctrl_c_on


@pytest.mark.parametrize("way", ["send", "stream"])
def test_ctrl_c_during_a_creation_leaves_a_cache_that_is_counted_and_used(emulator, ctrl_c, way):
    with held(emulator, "POST") as (arrived, _):
        chat = explicit(emulator)
        with pytest.raises(KeyboardInterrupt):
            ctrl_c(arrived)
            send(chat, way, "one")
    let_the_work_finish()
    assert counted_tokens(chat) == stored_tokens(emulator) > 0
    chat.send("two")
    assert (managing(emulator), cached(emulator)) == (["POST"], [True])


def test_a_cancelled_task_leaves_a_cache_that_is_counted_and_deleted(emulator):
    async def cancel(arrived):
        task = asyncio.create_task(chat.asend("one"))
        await asyncio.to_thread(arrived.wait, 30)
        task.cancel()
        await asyncio.wait([task])

    class Counter:
        @hookimpl
        def on_event(self, event):
            if event.type == "cache.storage":
                reported.set()

    reported = threading.Event()
    with held(emulator, "POST") as (arrived, _):
        chat = explicit(emulator, plugins=[Counter()])
        asyncio.run(cancel(arrived))
    close_caches()
    assert reported.wait(30)
    assert managing(emulator) == ["POST", "DELETE"]


def test_ctrl_c_does_not_stop_the_deleting(emulator, ctrl_c):
    with held(emulator, "DELETE") as (arrived, _):
        for scope in "ab":
            explicit(emulator, cache={"scope": scope}).send("hi")
        with pytest.raises(KeyboardInterrupt):
            ctrl_c(arrived)
            close_caches()
    let_the_work_finish()
    assert not emulator.gemini_caches


def interrupted_at(moment, action):
    """Raise KeyboardInterrupt at that line, of those that this thread runs in the package's cache code."""
    lines = itertools.count()
    files = tuple(str(Path(PACKAGE, f"{name}.py")) for name in ("_manager", "_interrupts"))

    def trace(frame, event, _):
        if frame.f_code.co_filename not in files:
            return None
        if event == "line" and next(lines) == moment:
            raise KeyboardInterrupt
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        action("hi")
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
    return False


def test_an_interrupt_at_any_line_holds_nobody_up_and_loses_no_cache(emulator):
    client = emulator.client(GEMINI)
    chats = []
    with ThreadPoolExecutor(1) as pool:
        for moment in itertools.count():
            mine, theirs = (explicit(emulator, client=client, cache={"gemini_strategy": "auto"}) for _ in range(2))
            chats += [mine, theirs]
            theirs.ask("Seen once")
            was_interrupted = interrupted_at(moment, mine.ask)
            pool.submit(theirs.ask, "hi").result(20)
            let_the_work_finish()
            assert (cached(emulator)[-1], len(emulator.gemini_caches)) == (True, 1)
            reset_memory()
            assert not emulator.gemini_caches
            if not was_interrupted:
                break
    assert moment > 30
    assert counted_tokens(*chats) == stored_tokens(emulator)


def test_a_hook_may_make_a_request_that_creates_a_cache(emulator):
    class Asker:
        @hookimpl
        def on_event(self, event):
            if event.type == "token_usage" and len(emulator.exchanges) == 1:
                chat.ask("Give this a title")

    chat = explicit(emulator, cache={"gemini_strategy": "auto"}, plugins=[Asker()])
    chat.ask("hi")
    let_the_work_finish()
    assert cached(emulator) == [False, True]
    assert counted_tokens(chat) == stored_tokens(emulator)


def test_nobody_waits_for_ever_for_anothers_creation(emulator, monkeypatch):
    monkeypatch.setattr(manager, "TIMEOUT_SECONDS", 0.01)
    with ThreadPoolExecutor(1) as pool, held(emulator, "POST") as (arrived, _):
        pool.submit(explicit(emulator).send, "slow")
        assert arrived.wait(30)
        explicit(emulator, cache={"coalesce_seconds": 0}).send("hi")
    assert cached(emulator) == [False, True]


def lose_a_reply(emulator, failure, carried_out=True):
    """The next creation ends in `failure`, an exception or a status."""
    inner, failures = emulator.transport, [failure]

    def answer(request):
        if not failures or not request.url.path.endswith("cachedContents"):
            return inner.handle_request(request)
        if carried_out:
            inner.handle_request(request)
        if isinstance(failures.pop(), int):
            return httpx2.Response(failure, text="The upstream took too long")
        raise failure

    emulator.transport = httpx2.MockTransport(answer)


@pytest.mark.parametrize("failure", [httpx2.ReadTimeout("No reply"), 504])
@pytest.mark.parametrize("carried_out", [True, False])
def test_a_cache_whose_reply_was_lost_is_found_before_another_is_made(emulator, failure, carried_out):
    lose_a_reply(emulator, failure, carried_out)
    chat = explicit(emulator)
    chat.send("one")
    emulator.advance(60)
    chat.send("two")
    assert (len(emulator.all_gemini_caches), cached(emulator)) == (1, [False, True])
    assert stored_tokens(emulator) <= counted_tokens(chat) < 1.1 * stored_tokens(emulator)


@pytest.mark.parametrize("failure", [httpx2.ReadTimeout("No reply"), 504])
def test_a_cache_whose_reply_was_lost_is_counted_without_another_request(emulator, failure):
    lose_a_reply(emulator, failure)
    chat = explicit(emulator)
    chat.send("one")
    (storage,) = events(chat, "cache.storage")
    assert storage.created_tokens == pytest.approx(stored_tokens(emulator), rel=0.1)
    assert storage.token_seconds == 600 * storage.created_tokens


def test_a_creation_that_never_left_is_not_counted(emulator):
    lose_a_reply(emulator, httpx2.ConnectError("No route"), carried_out=False)
    chat = explicit(emulator)
    chat.send("one")
    assert not events(chat, "cache.storage")


def test_a_cache_whose_reply_was_lost_is_deleted(emulator):
    lose_a_reply(emulator, httpx2.ReadTimeout("No reply"))
    explicit(emulator).send("hi")
    close_caches()
    assert managing(emulator) == ["POST", "GET", "DELETE"]


def test_the_like_cache_of_another_process_is_left_alone(emulator):
    explicit(emulator).send("hi")
    manager.manager.__init__()  # As after a fork.
    emulator.advance(60)
    lose_a_reply(emulator, httpx2.ConnectError("No route"), carried_out=False)
    explicit(emulator).send("hi")
    close_caches()
    assert managing(emulator) == ["POST", "GET"]


def test_a_silent_server_costs_the_exit_one_timeout(emulator):
    inner, deletions = emulator.transport, []

    def answer(request):
        if request.method != "DELETE":
            return inner.handle_request(request)
        deletions.append(request)
        raise httpx2.ReadTimeout("No reply")

    emulator.transport = httpx2.MockTransport(answer)
    for scope in "abc":
        explicit(emulator, cache={"scope": scope}).send("hi")
    close_caches()
    assert len(deletions) == 1
