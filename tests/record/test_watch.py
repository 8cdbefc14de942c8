"""`watch` through the real SDKs: it records each call, and the caller cannot tell that it is there."""

import asyncio
import gc
import gzip
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx2
import pytest

import warmprefix_record._watching
from explain.loops import APIS, MODELS, POLICY, explain, verdicts
from warmprefix import ConfigError
from warmprefix_record import watch
from warmprefix_testing import Emulator

each_api = pytest.mark.parametrize("api", APIS)
SYSTEM = "The secret word is marzipan.\n" + POLICY


def post(api, client, stream=False, text="Héllo, 世界"):
    model, messages = MODELS[api][0], [{"role": "user", "content": text}]
    if api == "anthropic":
        marker = {"type": "ephemeral"}
        return client.messages.create(
            model=model, max_tokens=9, system=SYSTEM, messages=messages, cache_control=marker, stream=stream
        )
    if api == "openai":
        return client.responses.create(model=model, instructions=SYSTEM, input=messages, stream=stream)
    if api == "openai-chat":
        options = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
        messages.insert(0, {"role": "system", "content": SYSTEM})
        return client.chat.completions.create(model=model, messages=messages, **options)
    generate = client.models.generate_content_stream if stream else client.models.generate_content
    return generate(model=model, contents=text, config={"system_instruction": SYSTEM})


def call(api, client, stream=False, asynchronous=False):
    """What the caller gets, without the fields that hold a time."""

    async def acall():
        result = await post(api, client.aio if api == "gemini" else client, stream)
        return [chunk async for chunk in result] if stream else [result]

    def scall():
        return list(post(api, client, True)) if stream else [post(api, client)]

    results = asyncio.run(acall()) if asynchronous else scall()
    timed = {"created": True, "created_at": True, "create_time": True, "response": {"created_at"}}
    return [result.model_dump(exclude=timed, warnings=False) for result in results]


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "logs" / "calls.jsonl"


@each_api
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("asynchronous", [False, True])
def test_no_byte_changes_and_every_call_is_recorded(log, api, stream, asynchronous):
    plain, watched = Emulator(), Emulator(strict=True)
    watched.api_key = plain.api_key
    clients = plain.client(api, asynchronous), watch(watched.client(api, asynchronous), log)

    got = [[call(api, client, stream, asynchronous) for _ in range(2)] for client in clients]

    assert got[0] == got[1]
    sent = [[(e.path, e.headers, e.content) for e in emulator.exchanges] for emulator in (plain, watched)]
    assert sent[0] == sent[1]
    report = explain(log)
    assert verdicts(report) == ["cold", "hit"]
    counts = [(r["input_tokens"], r["cached_input_tokens"]) for r in report["requests"]]
    assert counts == [(e.input_tokens, e.cached_tokens) for e in watched.exchanges]
    for private in ("marzipan", "llo", "emulator-key", "OK."):
        assert private not in log.read_text()


def end_a_stream_early(api, client, how):
    stream = post(api, client, stream=True)
    next(stream)
    if how == "cut":
        with pytest.raises(Exception, match=r"peer closed|Connection"):
            list(stream)
    elif how == "closed":
        stream.close()
    del stream
    gc.collect()


@each_api
@pytest.mark.parametrize("how", ["closed", "dropped", "cut"])
def test_a_stream_that_ends_early_is_recorded_once(emulator, log, api, how):
    client = watch(emulator.client(api), log)
    if how == "cut":
        emulator.cut_stream(1)
    end_a_stream_early(api, client, how)

    assert len(lines(log)) == 1
    if api == "anthropic":  # Its first event has the input counts.
        assert lines(log)[0]["usage"]["input_tokens"] == emulator.exchanges[0].input_tokens


@each_api
def test_a_cancelled_async_stream_is_recorded(emulator, log, api):
    client = watch(emulator.client(api, asynchronous=True), log)

    async def abandon():
        async for _ in await post(api, client.aio if api == "gemini" else client, stream=True):
            asyncio.current_task().cancel()
            await asyncio.sleep(0)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(abandon())
    gc.collect()
    assert len(lines(log)) == 1


@each_api
@pytest.mark.parametrize("stream", [False, True])
def test_compressed_responses(log, api, stream):
    emulator = Emulator()
    inner = emulator.transport

    def compress(request):
        response = inner.handle_request(request)
        data = gzip.compress(response.read())
        headers = {**response.headers, "content-encoding": "gzip"}
        return httpx2.Response(200, headers=headers, content=iter([data[:20], data[20:]]))

    emulator.transport = httpx2.MockTransport(compress)
    assert call(api, watch(emulator.client(api), log), stream)
    assert lines(log)[0]["usage"]["input_tokens"] == emulator.exchanges[0].input_tokens


@each_api
def test_an_error_reaches_the_caller_unchanged(emulator, log, api):
    errors = []
    for client in (emulator.client(api), watch(emulator.client(api), log)):
        emulator.fail(429, "Slow down.")
        with pytest.raises(Exception, match="Slow down") as caught:
            post(api, client)
        errors.append((type(caught.value), str(caught.value)))
    assert errors[0] == errors[1]
    assert not log.exists()


@pytest.mark.parametrize("api", APIS[:3])
def test_copies_are_watched_and_watching_twice_records_once(emulator, log, api):
    client = emulator.client(api)
    earlier = client.with_options(timeout=5)
    assert watch(watch(client, log), log) is client
    watch(earlier, log.with_name("other.jsonl"))

    for each in (client, earlier, client.with_options(max_retries=1)):
        post(api, each)

    assert len(lines(log)) == len(lines(log.with_name("other.jsonl"))) == 3


def test_a_copy_with_an_http_client_of_its_own_is_watched(emulator, log):
    client = watch(emulator.client("anthropic"), log)
    post("anthropic", client.with_options(http_client=httpx2.Client(transport=emulator.transport)))
    client._client = httpx2.Client(transport=emulator.transport)  # As pydantic-ai does.
    post("anthropic", client)
    assert len(lines(log)) == 2


def test_watch_all_records_each_request_of_every_client_once(log):
    script = f"""
import asyncio, httpx2
from warmprefix_record import watch, watch_all
from warmprefix_testing import Emulator
emulator, hi = Emulator(), [{{"role": "user", "content": "Hi"}}]
before = emulator.client("openai")
watch_all({str(log)!r})
before.responses.create(model="gpt-5.6-sol", input="Hi")
watch(emulator.client("anthropic"), {str(log)!r}).messages.create(model="claude-opus-5-5", max_tokens=9, messages=hi)
gemini = emulator.client("gemini")
asyncio.run(gemini.aio.models.generate_content(model="gemini-3.8-flash", contents="Hi"))
plain = httpx2.Client(transport=emulator.transport)
plain.post("http://emulator.invalid/v1/chat/completions", json={{"model": "gpt-4.1", "messages": hi}})
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert [line["api"] for line in lines(log)] == ["openai", "anthropic", "gemini", "openai-chat"]


def test_both_sides_of_a_gemini_client_are_watched(emulator, log):
    client = emulator.client("gemini")
    watch(client.aio, log)
    watch(client, log)
    call("gemini", client)
    call("gemini", client, asynchronous=True)
    assert len(lines(log)) == 2


def test_a_real_socket_and_many_threads(emulator, log):
    with emulator.serve() as url, anthropic.Anthropic(api_key="dummy", base_url=url) as client:
        watch(client, log)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda n: call("anthropic", client, stream=bool(n % 2)), range(24)))
        with client.messages.stream(
            model="claude-opus-5-5", max_tokens=9, messages=[{"role": "user", "content": "Hi"}]
        ) as stream:
            assert stream.get_final_text() == "OK."
    assert [line["usage"]["input_observed"] for line in lines(log)] == [True] * 25


@pytest.mark.parametrize("kind", ["bedrock", "vertex"])
def test_cloud_clients_name_the_model_in_the_path(emulator, log, kind):
    shared = {"http_client": httpx2.Client(transport=emulator.transport), "base_url": "http://emulator.invalid"}
    if kind == "bedrock":
        client = anthropic.AnthropicBedrock(aws_access_key="a", aws_secret_key="b", aws_region="us-east-1", **shared)
    else:
        client = anthropic.AnthropicVertex(access_token="a", project_id="p", region="global", **shared)
    post("anthropic", watch(client, log))
    assert lines(log)[0]["model"] == "claude-opus-5-5"


@each_api
def test_an_unwritable_path_warns_once(emulator, tmp_path, caplog, api):
    client = watch(emulator.client(api), tmp_path)
    assert call(api, client)
    assert call(api, client, stream=True)
    assert [str(tmp_path) in record.getMessage() for record in caplog.records if record.name == "warmprefix"] == [True]


def test_a_fault_of_our_own_fails_no_call(emulator, log, monkeypatch, caplog):
    monkeypatch.setattr(warmprefix_record._watching, "digest_call", lambda *_: {}["marzipan"])
    assert call("anthropic", watch(emulator.client("anthropic"), log))
    assert "KeyError" in caplog.text
    assert "marzipan" not in caplog.text


def test_other_endpoints_are_left_out(log, caplog):
    client = watch(httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json={}))), log)
    body = {"model": "m", "input": "x", "messages": [{"role": "user", "content": "x"}]}
    for path in ("v1/embeddings", "v1/messages/count_tokens", "v1/threads/t/messages"):
        client.post(f"http://mock.invalid/{path}", json=body)
    assert not log.exists()
    assert not [record for record in caplog.records if record.name == "warmprefix"]


def test_bodies_come_only_on_request_and_without_credentials(log):
    emulator = Emulator()
    emulator.transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json={"output": []}))
    client = watch(emulator.client("openai"), log, bodies=True)
    server = {"type": "mcp", "server_label": "s", "authorization": "token-1", "headers": {"x-key": "token-2"}}
    for day in ("Monday", "Tuesday"):
        client.responses.create(model="gpt-4.1", instructions=f"It is {day}.", input="Hi", tools=[server])

    assert "token-" not in log.read_text()
    assert log.stat().st_mode & 0o077 == 0
    (found,) = explain(log)["breaks"]
    assert (found["offset"], found["was"], found["now"]) == (6, "It is Monday.", "It is Tuesday.")


def test_half_a_line_from_a_killed_writer_spoils_no_other(emulator, log):
    client = watch(emulator.client("openai"), log)
    post("openai", client)
    log.write_bytes(log.read_bytes()[:-30])
    post("openai", client)
    report = explain(log)
    assert (len(report["requests"]), [skipped["line"] for skipped in report["skipped"]]) == (1, [1])


def test_what_cannot_be_watched_is_named(log):
    with pytest.raises(ConfigError, match="Cannot watch a dict"):
        watch({}, log)


def test_a_missing_provider_package_is_named(emulator, log, monkeypatch):
    monkeypatch.setattr("warmprefix_record._intercept.clients.installed_formats", tuple)
    with pytest.raises(ConfigError, match="Install warmprefix-gemini"):
        watch(emulator.client("gemini"), log)


def test_it_loads_no_other_sdk_and_nothing_of_the_command_line(log):
    script = f"""
import sys
from warmprefix_record import watch
from warmprefix_testing import Emulator
watch(Emulator().client("openai"), {str(log)!r}).responses.create(model="gpt-5.6-sol", input="Hi")
others = "anthropic google.genai typer genai_prices".split()
print([name for name in others if name in sys.modules])
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
    assert len(lines(log)) == 1
