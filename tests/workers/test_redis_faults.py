"""One process's dealings with Redis: what they cost, and what happens when something fails."""

import asyncio
import ctypes
import gc
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from redis import Redis

from benchmarks.workers.asking import new_rules, writes
from interrupting import interrupted
from optimize.agents import Agent
from proxy.servers import until
from servers import PASSWORD, PATIENCE, Server
from support import ANTHROPIC, start
from warmprefix import ConfigError, Layer
from warmprefix.toolkit import ModelProfile, Twin, reset_memory
from warmprefix_optimize import optimize
from warmprefix_redis import _line, share
from warmprefix_testing import Emulator
from workers.sharing import calls, claimed, held, is_warm

PATIENT = {"coalesce_seconds": 3600}


@pytest.fixture
def shared(redis, emulator):
    """After the emulator's fixture, which resets the memory and so would undo this."""
    share(redis.url)
    yield redis
    share(None)


def cold(emulator, **arguments):
    return start(emulator, ANTHROPIC, layers=[Layer(id="rules", render=new_rules())], **arguments)


def twin(key=1, lifetime=300):
    return Twin(ModelProfile(), {key: 100_000}, lifetime)


def leading(key=1, lifetime=300):
    leader = twin(key, lifetime)
    leader.wait(PATIENCE)
    return leader


def hold_for_another(redis):
    """As a leader in another process would, for all that is warm now."""
    until(lambda: is_warm(redis))
    reset_memory()
    share(redis.url)
    with Redis.from_url(redis.url) as client:
        for key in held(redis):
            client.set(key, 12345, ex=600)


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.parametrize("fault", [Server.kill, Server.freeze])
def test_an_outage_costs_one_warning_and_ends_by_itself(shared, emulator, caplog, monkeypatch, fault):
    monkeypatch.setattr(_line, "_SECONDS_LEFT_ALONE", 0.2)
    caplog.set_level("INFO", "warmprefix")
    cold(emulator).send("Hi")
    fault(shared)
    for _ in range(30):
        cold(emulator, cache=PATIENT).send("Hi")
        time.sleep(0.05)
    [warning] = warnings(caplog)
    assert f"127.0.0.1:{shared.port}" in warning
    assert PASSWORD not in caplog.text

    shared.restart()
    until(lambda: "answers again" in caplog.text)
    cold(emulator).send("Hi")
    until(lambda: "0" in [value for value, _ in held(shared).values()])


def test_no_request_waits_for_a_redis_that_is_known_to_be_away(shared):
    shared.freeze()
    leading(1)
    later = twin(2)
    later.wait(0)  # A claim that was still unanswered would count as a wait.
    assert not later.has_waited


def test_a_pause_of_this_process_is_no_outage(shared, caplog):
    shared.freeze()
    leader = twin()
    leader.wait(0.05)
    ctypes.PyDLL(None).sleep(1)  # It holds the interpreter's lock, as a long collection does.
    shared.thaw()
    until(lambda: claimed(shared))
    assert not caplog.records


def test_twins_still_wait_within_the_process(shared):
    shared.kill()
    emulator = Emulator(latency=0.3)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: start(emulator, ANTHROPIC).send(f"Question {n}"), range(4)))
    assert writes(emulator) == 1


def test_a_follower_goes_when_redis_freezes(shared, emulator):
    start(emulator, ANTHROPIC).send("Hi")
    hold_for_another(shared)
    before = calls(shared, "eval")
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(start(emulator, ANTHROPIC, cache={"coalesce_seconds": PATIENCE}).send, "Hi")
        until(lambda: calls(shared, "eval") > before + 2)
        shared.freeze()
        reply.result(PATIENCE / 2)


def test_a_name_that_is_never_resolved_holds_nobody(shared, emulator, caplog, monkeypatch):
    ended = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: ended.wait(PATIENCE) and [])
    cold(emulator, cache=PATIENT).send("Hi")
    ended.set()
    assert "TimeoutError" in caplog.text


def test_a_wrong_password_is_named_and_not_shown(redis, emulator, caplog):
    share(redis.url.replace(PASSWORD, "also-secret"))
    cold(emulator).send("Hi")
    [warning] = warnings(caplog)
    assert ("Authentication" in warning, "also-secret" in warning) == (True, False)


def test_a_full_redis_stays_away(shared, emulator, caplog, monkeypatch):
    monkeypatch.setattr(_line, "_SECONDS_LEFT_ALONE", 0.01)
    with Redis.from_url(shared.url) as client:
        client.config_set("maxmemory", 1)
    for _ in range(5):
        cold(emulator).send("Hi")
        time.sleep(0.05)
    assert len(warnings(caplog)) == 1


def test_a_claim_is_taken_again_after_a_restart(shared):
    leader = leading()
    [writer] = claimed(shared)
    shared.restart()
    assert until(lambda: claimed(shared)) == {writer}
    leader.release(cached=True)
    until(lambda: is_warm(shared))


def test_the_event_loop_never_talks_to_redis(shared, emulator, monkeypatch):
    talkers = set()
    sendall = socket.socket.sendall
    monkeypatch.setattr(socket.socket, "sendall", lambda *given: talkers.add(threading.get_ident()) or sendall(*given))

    async def main():
        await cold(emulator, asynchronous=True).asend("Hi")
        shared.freeze()
        sending = asyncio.create_task(cold(emulator, asynchronous=True).asend("Hi"))
        ticks = 0
        while not sending.done():
            ticks += 1
            await asyncio.sleep(0)
        return ticks

    assert asyncio.run(main()) > 200
    assert talkers
    assert threading.get_ident() not in talkers


@pytest.mark.parametrize("limit", [{"cache": {"coalesce_seconds": 0.2}}, {"cache": PATIENT, "options": {"timeout": 1}}])
@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_wait_ends_at_the_callers_limit(shared, emulator, limit, asynchronous):
    start(emulator, ANTHROPIC).send("Hi")
    hold_for_another(shared)
    chat = start(emulator, ANTHROPIC, asynchronous=asynchronous, **limit)
    started = time.monotonic()
    asyncio.run(chat.asend("Hi")) if asynchronous else chat.send("Hi")
    assert 0.2 <= time.monotonic() - started < PATIENCE


def test_a_cancelled_follower_leaves_the_leaders_claim(shared, emulator, caplog):
    start(emulator, ANTHROPIC).send("Hi")
    hold_for_another(shared)
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(start(emulator, ANTHROPIC, asynchronous=True).asend("Hi"), 0.5))
    leading().release(cached=False)
    until(lambda: claimed(shared) == {"12345"})
    assert not caplog.records


def test_a_leader_that_fails_lets_one_follower_lead(shared):
    leader = leading()
    [failed] = claimed(shared)
    followers = [twin() for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        waits = {pool.submit(follower.wait, PATIENCE): follower for follower in followers}
        leader.release(cached=False)
        until(lambda: any(wait.done() for wait in waits))
        time.sleep(0.3)
        [first] = [follower for wait, follower in waits.items() if wait.done()]
        assert len(claimed(shared) - {failed}) == 1
        first.release(cached=True)
    assert all(follower.has_waited for follower in followers)


def test_a_sync_call_does_not_wait_for_a_leader_on_its_own_thread(shared):
    leader, follower = leading(), twin()
    follower.wait(PATIENCE)
    assert not (follower.has_waited or leader.has_waited)


def test_another_kind_of_event_loop_goes_without_waiting(shared):
    with pytest.raises(StopIteration):
        twin().async_wait(PATIENCE).send(None)


def test_a_claim_lapses_with_a_twin_that_was_never_released(shared):
    leading()
    gc.collect()
    until(lambda: not held(shared))


def test_ctrl_c_at_any_point_leaves_no_claim(shared, emulator, caplog):
    cold(emulator).send("Hi")  # So that no interrupt lands in an import.

    def is_point(frame, event):
        return event == "c_return" and any(name in frame.f_code.co_filename for name in ("twin", "warmprefix_redis"))

    for moment in count(1):
        chat = cold(emulator, cache=PATIENT)
        if not interrupted(lambda chat=chat: chat.send("Hi"), moment, is_point):
            break
    gc.collect()
    until(lambda: not claimed(shared))
    assert not warnings(caplog)


@pytest.mark.parametrize("way", ["Conversation", "optimize"])
def test_warm_requests_cost_no_round_trip(shared, emulator, way):
    if way == "Conversation":
        step = start(emulator, ANTHROPIC).send
    else:
        agent = Agent("anthropic", optimize(emulator.client("anthropic")))
        rules = new_rules()

        def step(text):
            agent.say(text)
            agent.step(rules)

    step("One")
    until(lambda: is_warm(shared))
    before = (calls(shared, "eval"), calls(shared, "set"))
    for _ in range(5):
        step("More")
    time.sleep(0.2)
    assert (calls(shared, "eval"), calls(shared, "set")) == before


def test_a_prefix_that_is_read_stays_warm_in_redis(shared):
    leading(lifetime=2).release(cached=True)
    for _ in range(12):
        time.sleep(0.25)
        twin(lifetime=2).release(cached=True)
    until(lambda: is_warm(shared))
    assert calls(shared, "set") < 12


@pytest.mark.parametrize("undo", [reset_memory, lambda: share(None)])
def test_sharing_can_be_undone(shared, emulator, undo):
    leader = leading()
    undo()
    until(lambda: not held(shared))
    leader.release(cached=True)
    cold(emulator).send("Hi")
    assert not held(shared)


@pytest.mark.parametrize(
    ("url", "fault"),
    [
        ("", "does not begin"),
        ("127.0.0.1:9", "does not begin"),
        ("http://:secret@127.0.0.1:9", "does not begin"),
        ("redis://:secret@", "no host"),
        ("redis://:secret@127.0.0.1:port", "host or port"),
        ("redis://:secret@[::1", "host or port"),
        ("redis://user:1/secret@127.0.0.1:9", "Percent-encode"),
        ("redis://:secret#1@127.0.0.1:9", "Percent-encode"),
        ("redis://:secret@127.0.0.1:9/cache", "not a number"),
        ("redis://:secret@127.0.0.1:9?colour=red", "option"),
        ("redis://:secret@127.0.0.1:9?db=secret", "option"),
        ("unix://", "no socket"),
        (b"redis://:secret@127.0.0.1:9", "must be a string"),
    ],
)
def test_a_bad_url_is_refused_without_its_password(url, fault):
    with pytest.raises(ConfigError, match=fault) as refusal:
        share(url)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("url", ["redis://127.0.0.1:9/2", "rediss://me:a%2Fb@[::1]:9", "unix:///nowhere/redis?db=1"])
def test_a_good_url_is_taken_without_connecting(url, caplog):
    share(url)
    assert not caplog.records
