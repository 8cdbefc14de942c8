"""The managed cachedContent: when it is made, shared, renewed, given up and deleted."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from google import genai
from google.genai import errors

from providers.gemini_support import auto, cached, every_way, explicit, held, managing, send
from support import GEMINI, RULES, breaks, calling, events, requests, results
from warmprefix import Layer, hookimpl
from warmprefix.toolkit import Policy, reset_memory
from warmprefix_gemini import close_caches


def test_one_cache_holds_the_stable_part_for_every_conversation(emulator):
    layers = [Layer(id="guide", role="user", render="A guide."), Layer(id="now", priority=900, render="It is noon.")]
    options = {"tool_config": {"function_calling_config": {"mode": "ANY"}}}
    chats = [explicit(emulator, *layers, cache={"dynamic": "system"}, options=options) for _ in range(2)]
    chats[0].send("hi")
    chats[0].close()
    preview = chats[1].preview("hi")
    assert chats[1].send("hi").verdict == "hit"
    create, _, use = emulator.exchanges
    assert {"systemInstruction", "tools", "toolConfig", "contents"} <= create.body.keys()
    assert (create.body["ttl"], "noon" in create.content.decode()) == ("600s", False)
    assert preview == use.body
    assert [content["parts"][0]["text"] for content in use.body["contents"]] == ["It is noon.", "hi"]
    assert use.body["cachedContent"] not in chats[1].dumps()
    (storage,) = events(chats[0], "cache.storage")
    assert (storage.created_tokens, storage.token_seconds) == (use.cached_tokens, use.cached_tokens * 600)
    close_caches()
    assert not emulator.gemini_caches


def test_everything_in_the_key_gives_another_cache(emulator):
    variants = [
        {},
        {"client": emulator.client(GEMINI, api_key="other")},
        {"client": emulator.client(GEMINI, base_url="http://other.test")},
        {"cache": {"scope": "tenant"}},
        {"model": "gemini:gemini-2.5-flash"},
        {"layers": [Layer(id="rules", render=RULES + "!")]},
        {"tools": []},
        {"options": {"tool_config": {"function_calling_config": {"mode": "NONE"}}}},
    ]
    for arguments in variants * 2:
        explicit(emulator, **arguments).send("hi")
    assert managing(emulator) == ["POST"] * len(variants)


def test_a_cache_is_renewed_before_it_expires_and_replaced_after(emulator):
    chat = explicit(emulator)
    for pause in (0, 100, 400, 400, 700):
        emulator.advance(pause)
        chat.send("hi")
    assert managing(emulator) == ["POST", "PATCH", "PATCH", "POST"]
    assert cached(emulator) == [True] * 5


@every_way
@pytest.mark.parametrize(
    ("status", "message"),
    [
        (403, "CachedContent not found (or permission denied)"),
        (400, "Cache content 12 is expired"),
        (404, "Not found: cached content metadata"),
    ],
)
def test_a_gone_cache_is_evicted_and_the_request_retried_plain(emulator, status, message, way):
    chat = explicit(emulator)
    chat.send("one")
    emulator.fail(status, message, path="enerateContent")
    assert send(chat, way, "two").text
    chat.send("three")
    assert cached(emulator) == [True, True, False, True]
    assert managing(emulator) == ["POST", "POST"]
    assert (len(events(chat, "cache.fallback")), breaks(chat)) == (1, [])
    close_caches()
    assert not emulator.gemini_caches


def test_another_error_leaves_the_cache_in_place(emulator):
    chat = explicit(emulator)
    emulator.fail(403, "The API key is not valid", path="enerateContent")
    with pytest.raises(errors.ClientError):
        chat.send("one")
    chat.send("one")
    assert (managing(emulator), cached(emulator)) == (["POST"], [True, True])


@pytest.mark.parametrize(
    ("status", "message", "other_prefix", "other_model", "later"),
    [
        (400, "Cached content is too small. min_total_token_count=32768", True, True, False),
        (400, "This model does not support caching", False, True, False),
        (429, "TotalCachedContentStorageTokensPerModelFreeTier limit exceeded", False, False, False),
        (503, "Unavailable", False, False, True),
    ],
)
def test_a_failed_create_is_remembered_as_widely_as_it_holds(
    emulator, caplog, status, message, other_prefix, other_model, later
):
    emulator.fail(status, message, path="cachedContents")
    chat = explicit(emulator)
    chat.send("one")
    chat.send("two")
    assert (managing(emulator), len(events(chat, "cache.fallback"))) == (["POST"], 1)
    assert "Could not create a Gemini cache" in caplog.text
    explicit(emulator, tools=[]).send("hi")
    explicit(emulator, model="gemini:gemini-2.5-flash").send("hi")
    explicit(emulator, client=emulator.client(GEMINI, api_key="other")).send("hi")
    emulator.advance(60)
    chat.send("three")
    assert cached(emulator) == [False, False, other_prefix, other_model, True, later]


@pytest.mark.parametrize("strategy", ["explicit", "auto"])
@pytest.mark.parametrize("way", ["threads", "asyncio"])
def test_64_conversations_create_one_cache_and_leak_none(emulator, way, strategy):
    client = emulator.client(GEMINI)
    chats = [explicit(emulator, client=client, cache={"gemini_strategy": strategy}) for _ in range(64)]
    barrier = threading.Barrier(64)

    async def gather():
        tasks = [asyncio.create_task(chat.asend("hi")) for chat in [chats[0].fork(), *chats]]
        await asyncio.sleep(0)
        tasks[0].cancel()  # The caller that would have created it.
        await asyncio.gather(*tasks[1:])

    if way == "threads":
        with ThreadPoolExecutor(64) as pool:
            list(pool.map(lambda chat: (barrier.wait(), chat.send("hi")), chats))
    else:
        asyncio.run(gather())
    assert managing(emulator) == ["POST"]
    assert sum(cached(emulator)) >= 63 + (strategy == "explicit")
    close_caches()
    assert not emulator.gemini_caches


def test_caches_are_deleted_at_exit(emulator):
    program = (
        "import sys; from support import *; from warmprefix_cli.targets import server_client\n"
        "client = server_client('gemini', sys.argv[1])\n"
        "start(Emulator(), GEMINI, client=client, cache={'gemini_strategy': 'explicit'}).send('hi')\n"
        "del client"
    )
    with emulator.serve() as url:
        subprocess.run([sys.executable, "-c", program, url], cwd=Path(__file__).parent.parent, check=True)
    assert managing(emulator) == ["POST", "DELETE"]


@pytest.mark.parametrize(
    ("arguments", "pause", "expected"),
    [
        ({}, 0, [False, True, True]),
        ({}, 700, [False] * 3),
        ({"layers": []}, 0, [False] * 3),
        ({"model": "gemini:gemini-4-argon"}, 0, [False] * 3),
        ({"model": "gemini:gemini-new"}, 0, [False] * 3),
    ],
)
def test_auto_creates_for_a_big_supported_prefix_seen_twice(emulator, arguments, pause, expected):
    for _ in range(3):
        auto(emulator, **arguments).preview("hi")
        auto(emulator, **arguments).send("A question. " * 2000)
        emulator.advance(pause)
    assert cached(emulator) == expected
    assert len(managing(emulator)) == any(expected)


def test_auto_moves_to_implicit_caching_as_history_grows(emulator):
    chat = auto(emulator)
    emulator.script("OK.", calling(), calling(), calling())
    chat.send("hi")
    chat.send("go")
    verdicts = [chat.send(results(chat, RULES)).verdict for _ in range(3)]
    assert cached(emulator) == [False, True, True, False, False]
    assert (verdicts[-1], breaks(chat)) == ("hit", [])


def test_auto_turns_to_a_cache_when_implicit_caching_misses(emulator):
    chat = auto(emulator)
    chat.send("A long question. " * 200)
    emulator.drop_caches()
    assert [chat.send("more").verdict for _ in range(2)] == ["provider_miss", "hit"]
    assert cached(emulator) == [False, False, True]


def test_the_async_side_of_a_client_alone(emulator):
    client = emulator.client(GEMINI)
    asyncio.run(explicit(emulator, client=client.aio).asend("hi"))
    assert cached(emulator) == [True]


@pytest.mark.parametrize("way", ["asend", "astream"])
@pytest.mark.parametrize(
    ("async_side", "sync_side", "stores"),
    [("client", None, False), ("arguments", None, False), ("client", "arguments", True), (None, None, True)],
)
def test_no_cache_call_goes_round_a_custom_async_transport(emulator, way, async_side, sync_side, stores):
    sides = {
        "client": {"httpx_async_client": httpx2.AsyncClient(transport=emulator.transport)},
        "arguments": {"async_client_args": {"transport": emulator.transport}},
        None: {},
    }
    options = sides[async_side] | ({"client_args": {"transport": emulator.transport}} if sync_side else {})
    with emulator.serve() as url:
        client = genai.Client(vertexai=False, api_key="dummy", http_options={"base_url": url, **options})
        chat = explicit(emulator, client=client)
        send(chat, way, "hi")
        close_caches()
    assert (bool(managing(emulator)), cached(emulator)) == (stores, [stores])
    assert len(events(chat, "cache.fallback")) == (not stores)


@pytest.mark.parametrize(
    ("way", "routed", "stores"),
    [("asend", False, True), ("asend", True, False), ("send", True, True), ("stream", True, True)],
)
def test_only_an_async_request_with_a_route_of_its_own_goes_without_a_cache(emulator, way, routed, stores):
    options = {"async_client_args": {"timeout": 30}}
    if routed:
        options = {
            "httpx_async_client": httpx2.AsyncClient(transport=emulator.transport),
            "client_args": {"timeout": 30},
        }
    with emulator.serve() as url:
        client = genai.Client(vertexai=False, api_key="dummy", http_options={"base_url": url, **options})
        send(explicit(emulator, client=client), way, "hi")
        close_caches()
    assert (bool(managing(emulator)), cached(emulator)) == (stores, [stores])


def test_a_cache_that_the_server_lost_is_never_named_again(emulator):
    chat = explicit(emulator)
    chat.send("one")
    emulator.drop_caches()
    chat.send("two")
    chat.send("three")
    assert [exchange.status for exchange in requests(emulator)] == [200, 403, 200, 200]
    first, _, _, last = requests(emulator)
    assert last.body["cachedContent"] != first.body["cachedContent"]


def test_a_cache_found_gone_on_renewal_is_replaced(emulator):
    chat = explicit(emulator)
    chat.send("one")
    emulator.drop_caches()
    emulator.advance(400)
    chat.send("two")
    chat.send("three")
    assert (managing(emulator), cached(emulator)) == (["POST", "PATCH", "POST"], [True, True, True])
    assert len(events(chat, "cache.fallback")) == 1


def test_a_cache_in_steady_use_outlives_its_first_lifetime(emulator):
    chat = explicit(emulator)
    for _ in range(10):
        assert chat.send("hi").verdict == "hit"
        emulator.advance(250)
    assert len(emulator.all_gemini_caches) == 1
    assert not emulator.refusals


def test_overlapping_asks_evict_only_the_cache_that_is_gone(emulator):
    other = {"tool_config": {"function_calling_config": {"mode": "NONE"}}}
    inner = emulator.transport

    def answer(request):
        if b"overlap" in request.content and b"cachedContent" in request.content:
            with ThreadPoolExecutor(1) as pool:
                pool.submit(chat.ask, "side", options=other).result()
            return httpx2.Response(404, json={"error": {"code": 404, "message": "CachedContent not found"}})
        return inner.handle_request(request)

    def names():
        return [chat.preview("hi", options=options).get("cachedContent") for options in (None, other)]

    emulator.transport = httpx2.MockTransport(answer)
    chat = explicit(emulator)
    chat.ask("one")
    chat.ask("two", options=other)
    _, healthy = names()
    chat.ask("overlap")
    assert healthy
    assert names() == [None, healthy]


def test_a_slow_creation_stalls_only_the_calls_that_need_it(emulator):
    async def run(arrived, released):
        waiting = [asyncio.create_task(explicit(emulator).asend("hi")) for _ in range(40)]
        while not arrived.is_set():
            await asyncio.sleep(0.01)
        try:
            await asyncio.wait_for(explicit(emulator, tools=[]).asend("Another prefix"), 30)
            await asyncio.wait_for(asyncio.to_thread(int), 30)
            assert not any(task.done() for task in waiting)
        finally:
            released.set()
        await asyncio.gather(*waiting)

    with held(emulator, "POST") as signals:
        asyncio.run(run(*signals))
    assert (managing(emulator), cached(emulator)) == (["POST", "POST"], [True] * 41)


def test_nobody_waits_for_a_renewal(emulator):
    with ThreadPoolExecutor(2) as pool, held(emulator, "PATCH") as (arrived, _):
        explicit(emulator).send("one")
        emulator.advance(400)
        renewing = pool.submit(explicit(emulator, cache={"coalesce_seconds": 0}).send, "two")
        assert arrived.wait(30)
        pool.submit(explicit(emulator, cache={"coalesce_seconds": 0}).send, "three").result(30)
        assert not renewing.done()
    assert (managing(emulator), cached(emulator)) == (["POST", "PATCH"], [True] * 3)


@every_way
def test_any_400_on_a_cache_is_retried_plain_and_backs_off(emulator, way):
    chat = explicit(emulator)
    emulator.fail(400, "Request contains an invalid argument.", path="enerateContent")
    assert send(chat, way, "one").text
    chat.send("two")
    emulator.advance(301)
    chat.send("three")
    assert cached(emulator) == [True, False, False, True]
    assert len(emulator.all_gemini_caches) == 1
    assert [event.feature for event in events(chat, "cache.fallback")] == ["cached_content"]


def test_a_400_that_the_plain_request_gets_too_is_not_held_against_the_cache(emulator):
    chat = explicit(emulator)
    emulator.fail(400, "Request contains an invalid argument.", path="enerateContent", times=2)
    with pytest.raises(errors.ClientError):
        chat.send("one")
    chat.send("one")
    assert (managing(emulator), cached(emulator)) == (["POST"], [True, False, True])


def test_caches_that_are_always_gone_are_made_ever_more_seldom(emulator):
    inner = emulator.transport

    def rotate_keys(request):
        if b'"cachedContent"' in request.content:
            emulator.drop_caches()
        return inner.handle_request(request)

    emulator.transport = httpx2.MockTransport(rotate_keys)
    chat = explicit(emulator)
    minutes = []
    for minute in range(40):
        before = len(emulator.all_gemini_caches)
        chat.ask("hi")
        if len(emulator.all_gemini_caches) > before:
            minutes.append(minute)
        emulator.advance(60.1)
    assert minutes == [0, 1, 6, 16, 36]


def test_resetting_the_process_deletes_its_caches(emulator):
    explicit(emulator).send("hi")
    reset_memory()
    assert not emulator.gemini_caches
    explicit(emulator).send("hi")
    assert managing(emulator) == ["POST", "DELETE", "POST"]


def test_a_prewarm_renews_the_cache_and_generates_nothing(emulator):
    chat = explicit(emulator)
    chat.send("hi")
    emulator.advance(100)
    chat.prewarm()
    emulator.advance(550)
    assert len(emulator.gemini_caches) == 1
    assert (managing(emulator), len(requests(emulator))) == (["POST", "PATCH"], 1)
    created, renewed = events(chat, "cache.storage")
    assert renewed.token_seconds == pytest.approx(created.created_tokens * 100, rel=0.05)


class TwoPings(Policy):
    def __init__(self):
        self.prices = []

    @hookimpl
    def register_policies(self):
        return [self]

    def flow(self, step):
        yield step.send()
        self.prices.append(step.renewal_price)
        yield step.keep_warm(2)


@pytest.mark.parametrize("strategy", ["explicit", "auto"])
def test_a_ping_renews_the_cache_by_its_own_call(emulator, strategy):
    policy = TwoPings()
    chat = explicit(emulator, cache={"gemini_strategy": strategy}, plugins=[policy])
    chat.send("one")
    chat.send("two")
    for _ in range(160):
        emulator.advance(10)
    assert (managing(emulator), len(requests(emulator))) == (["POST", "PATCH", "PATCH"], 2)
    assert len(emulator.gemini_caches) == 1
    assert policy.prices[-1] == pytest.approx(1 / 9, rel=0.001)


def test_a_lifetime_is_what_is_left_of_the_cache_that_the_request_used(emulator):
    chat = explicit(emulator)
    for pause in (0, 200, 200):
        emulator.advance(pause)
        chat.send("hi")
    lifetimes = [event.lifetime_seconds for event in events(chat, "model.request")]
    assert lifetimes == pytest.approx([600, 400, 600], abs=5)


def tenant(emulator, name, role, rules=RULES):
    layers = [
        Layer(id="rules", role=role, priority=10, render=rules, checkpoint=True),
        Layer(id="tenant", role=role, priority=20, render=f"You work for {name}. " + RULES),
    ]
    return explicit(emulator, layers=layers)


@pytest.mark.parametrize("role", ["system", "user"])
def test_tenants_share_one_cache_up_to_the_checkpoint(emulator, role):
    for name in ("Acme", "Globex"):
        assert tenant(emulator, name, role).send("hi").verdict == "hit"
    create, acme, globex = emulator.exchanges
    assert "Acme" not in str(create.body)
    assert acme.body["cachedContent"] == globex.body["cachedContent"]
    assert globex.body["contents"][0]["parts"][0]["text"].startswith("You work for Globex.")
    assert len(globex.body["contents"]) == 2


def test_a_shared_part_too_small_to_cache_leaves_each_tenant_its_own(emulator):
    for name in ("Acme", "Globex"):
        tenant(emulator, name, "system", rules="Be brief.").send("hi")
    assert (managing(emulator), cached(emulator)) == (["POST", "POST"], [True, True])


def test_a_shared_part_that_the_server_finds_too_small_does_too(emulator):
    emulator.fail(400, "Cached content is too small. min_total_token_count=8192", path="cachedContents")
    for name in ("Acme", "Globex"):
        tenant(emulator, name, "system").send("hi")
    assert cached(emulator) == [False, True]
    assert "Globex" not in str(requests(emulator)[-1].body)


@pytest.mark.parametrize(
    ("other", "dynamic", "uses_cache"),
    [
        (Layer(id="shared", priority=10, render="Be brief.", checkpoint=True), "notes", False),
        (Layer(id="now", priority=900, render="It is noon."), "system", False),
        (Layer(id="shared", role="user", render="A guide.", checkpoint=True), "notes", True),
    ],
)
def test_auto_never_turns_system_text_into_user_text(emulator, other, dynamic, uses_cache):
    layers = [Layer(id="rules", priority=5, render=RULES), other, Layer(id="own", priority=20, render="No refunds.")]
    for _ in range(2):
        explicit(emulator, layers=layers, cache={"gemini_strategy": "auto", "dynamic": dynamic}).send("hi")
    assert cached(emulator) == [False, uses_cache]
    assert [content["parts"] for content in requests(emulator)[-1].body["contents"]] == [[{"text": "hi"}]]
