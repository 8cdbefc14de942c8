"""The proxy is invisible: what each side sends is what the other gets."""

import gzip
import json
import sys
import threading

import httpx2
import pytest

from proxy.servers import (
    FIRST_EVENT,
    MESSAGE,
    PATIENCE,
    STREAM_HEAD,
    chunk,
    connect,
    question,
    read_until,
    reply,
    until,
)

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MESSAGES = "/anthropic/v1/messages"
ODDLY_SPELT = json.dumps(question("é"), indent=3).encode()
each_mode = pytest.mark.parametrize("optimize", [False, True])
PACKERS = {"gzip": gzip.compress, "zstd": zstd.compress}


def test_a_watched_request_goes_as_its_own_bytes_with_its_own_headers(start, upstream, report):
    client = start(upstream.url)
    headers = ["x-api-key: k", "anthropic-beta: a", "anthropic-beta: b", "cookie: own=1"]
    of_the_connection = ["connection: x-hop", "x-hop: 1", "proxy-authorization: secret", "te: trailers"]
    with connect(
        client.url, f"{MESSAGES}?beta=true&a=%2F+b", *headers, *of_the_connection, content=ODDLY_SPELT
    ) as sent:
        read_until(sent, MESSAGE)

    [got] = upstream.received
    assert (got.method, got.target, got.content) == ("POST", "/v1/messages?beta=true&a=%2F+b", ODDLY_SPELT)
    own = [f"host: {upstream.url.removeprefix('http://')}", f"content-length: {len(ODDLY_SPELT)}"]
    assert [f"{name}: {value}" for name, value in got.headers] == own + headers
    assert until(lambda: report.records)[0].usage.cached_input_tokens == 900


@each_mode
@pytest.mark.parametrize("status", [200, 307, 400, 401, 429, 529])
def test_a_reply_keeps_its_status_headers_and_content(start, upstream, status, optimize):
    headers = ["server: theirs", "set-cookie: a=1", "set-cookie: b=2", f"location: {upstream.url}/elsewhere"]
    upstream.answer = reply(b"not even JSON", status, headers)
    response = start(upstream.url, optimize=optimize).post(MESSAGES, json=question())

    assert (response.status_code, response.content) == (status, b"not even JSON")
    assert [f"{name}: {value}" for name, value in response.headers.multi_items()] == ["content-length: 13", *headers]
    assert {each.target for each in upstream.received} == {"/v1/messages"}


def test_one_callers_cookie_never_reaches_another(start, upstream):
    upstream.answer = reply(headers=["set-cookie: session=alice"])
    client = start(upstream.url)
    client.post(MESSAGES, json=question())
    client.cookies.clear()
    client.post(MESSAGES, json=question())
    assert upstream.received[1].header("cookie") is None
    assert not client.proxy._app.relay._clients["anthropic"].intercepted.cookies


@each_mode
@pytest.mark.parametrize("status", [200, 400])
def test_a_packed_reply_can_be_read_by_both(start, upstream, report, status, optimize):
    upstream.answer = reply(gzip.compress(MESSAGE), status, ["content-encoding: gzip"])
    response = start(upstream.url, optimize=optimize).post(MESSAGES, json=question())
    assert response.content == MESSAGE
    if status == 200:
        assert until(lambda: report.records)[0].usage.output_tokens == 3


@pytest.mark.parametrize(
    ("path", "accepted", "offered"),
    [
        (MESSAGES, "gzip, deflate, br, zstd", "gzip, deflate, zstd"),
        (MESSAGES, "br;q=1.0,gzip;q=0.5,*", "gzip;q=0.5"),
        (MESSAGES, "br", "identity"),
        (MESSAGES, "gzip,deflate", "gzip,deflate"),
        ("/anthropic/v1/files", "br", "br"),
    ],
)
def test_only_encodings_that_both_read_are_offered(start, upstream, path, accepted, offered):
    start(upstream.url).post(path, json=question(), headers={"accept-encoding": accepted})
    assert upstream.received[0].header("accept-encoding") == offered


@pytest.mark.parametrize("encoding", PACKERS)
def test_a_packed_request_is_read_and_goes_packed_unless_it_changes(start, upstream, report, encoding):
    tools = [{"name": name, "input_schema": {}} for name in ("read", "edit")]
    packed = PACKERS[encoding](json.dumps(question(tools=tools)).encode())
    for optimize in (False, True):
        start(upstream.url, optimize=optimize).post(MESSAGES, content=packed, headers={"content-encoding": encoding})

    watched, optimized = upstream.received
    assert (watched.content, watched.header("content-encoding")) == (packed, encoding)
    assert optimized.header("content-encoding") is None
    assert b"cache_control" in optimized.content
    until(lambda: len(report.records) == 2)


@each_mode
@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (b"{no JSON", "identity"),
        (b"", "identity"),
        (b"[1]", "identity"),
        (b'{"model": "claude-opus-5-5", "messages": [7]}', "identity"),
        (b'{"messages":' + b"[" * 100_000 + b"]" * 100_000 + b"}", "identity"),
        (b"not gzip", "gzip"),
        (b"\x8b\x03", "br"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_body_that_cannot_be_read_is_passed_on(start, upstream, report, content, encoding, optimize):
    response = start(upstream.url, optimize=optimize).post(
        MESSAGES, content=content, headers={"content-encoding": encoding}
    )
    assert response.content == MESSAGE
    assert [(each.content, each.header("content-encoding")) for each in upstream.received] == [(content, encoding)]
    assert until(lambda: report.unseen) == [("could not be read", True)]


def test_an_error_of_ours_sends_the_original(start, upstream, report, monkeypatch):
    monkeypatch.setattr("warmprefix_optimize._caching.Plan", None)
    report.add = None
    response = start(upstream.url, optimize=True).post(MESSAGES, content=ODDLY_SPELT)
    assert (response.content, upstream.received[0].content) == (MESSAGE, ODDLY_SPELT)


@pytest.mark.parametrize("method", ["GET", "HEAD", "DELETE", "OPTIONS", "PATCH"])
def test_other_paths_and_methods_pass(start, upstream, report, method):
    upstream.answer = reply(b"", headers=["x-theirs: 1"])
    response = start(upstream.url).request(method, "/openai/models/a%2Fb/?limit=1")
    assert response.headers["x-theirs"] == "1"
    [got] = upstream.received
    assert (got.method, got.target, got.header("transfer-encoding")) == (method, "/v1/models/a%2Fb/?limit=1", None)
    assert not report.records + report.unseen


def test_an_upload_streams_through_and_has_no_limit(start, upstream):
    def parts():
        yield b"first"
        until(lambda: upstream.received and upstream.received[0].content == b"first")
        yield from [bytes(2**20)] * 65

    assert start(upstream.url).post("/openai/files", content=parts()).status_code == 200
    assert len(upstream.received[0].content) == 5 + 65 * 2**20


@pytest.mark.parametrize(
    ("base", "path", "target"),
    [
        ("", "/anthropic/messages", "/v1/messages"),
        ("", "/anthropic/messages/count_tokens", "/v1/messages/count_tokens"),
        ("/gateway/", "/anthropic/messages", "/gateway/v1/messages"),
        ("/v1", "/anthropic/messages", "/v1/messages"),
        ("/a?version=1", "/anthropic/v1/messages?beta=true", "/a/v1/messages?version=1&beta=true"),
        ("", "/anthropic", "/"),
    ],
)
def test_where_a_path_leads(start, upstream, base, path, target):
    start(upstream.url, f"anthropic={upstream.url}{base}").post(path, json=question())
    assert upstream.received[0].target == target


@each_mode
def test_no_stream_is_held_back_by_itself_or_by_others(start, upstream, report, optimize):
    all_have_begun = threading.Event()

    def answer(connection):
        connection.sendall(STREAM_HEAD + chunk(FIRST_EVENT))
        all_have_begun.wait(PATIENCE)
        connection.sendall(chunk(b"data: last\n\n") + chunk(b""))

    upstream.answer = answer
    client = start(upstream.url, optimize=optimize)
    bodies = [json.dumps(question(stream=True, system=f"You are {n}.")).encode() for n in range(120)]
    streams = [connect(client.url, MESSAGES, content=body) for body in bodies]
    for stream in streams:
        read_until(stream, FIRST_EVENT)
    all_have_begun.set()
    for stream in streams:
        with stream:
            read_until(stream, b"last\n\n\r\n0\r\n\r\n")
    until(lambda: len(report.records) == 120)


@pytest.mark.parametrize(
    "begun", [STREAM_HEAD + chunk(FIRST_EVENT), b"HTTP/1.1 200 OK\r\ncontent-length: 9999\r\n\r\n" + FIRST_EVENT]
)
def test_a_reply_that_is_cut_arrives_cut_and_is_counted(start, upstream, report, begun):
    upstream.answer = begun
    client = start(upstream.url)
    got = []
    with pytest.raises(httpx2.RemoteProtocolError), client.stream("POST", MESSAGES, json=question()) as response:
        got.extend(response.iter_raw())

    assert b"".join(got) == FIRST_EVENT
    [call] = until(lambda: report.records)
    assert (call.usage.cached_input_tokens, call.usage.output_observed) == (900, False)
    assert client.get("/healthz").status_code == 200


@each_mode
@pytest.mark.parametrize("begun", [b"", STREAM_HEAD + chunk(FIRST_EVENT)], ids=["before the reply", "in mid-stream"])
def test_a_client_that_leaves_cancels_the_call_which_still_counts(start, upstream, report, begun, optimize):
    is_waiting, was_hung_up = threading.Event(), threading.Event()

    def answer(connection):
        connection.sendall(begun)
        is_waiting.set()
        if not connection.recv(1):
            was_hung_up.set()

    upstream.answer = answer
    with connect(start(upstream.url, optimize=optimize).url, MESSAGES, content=ODDLY_SPELT) as stream:
        assert is_waiting.wait(PATIENCE)
        if begun:
            read_until(stream, FIRST_EVENT)
    assert was_hung_up.wait(PATIENCE)
    [call] = until(lambda: report.records)
    assert call.usage.input_observed == bool(begun)


def test_a_callers_timeout_is_no_limit_of_the_proxys(start, upstream):
    def answer(connection):
        threading.Event().wait(0.3)
        connection.sendall(reply())

    upstream.answer = answer
    response = start(upstream.url).post(MESSAGES, json=question(), headers={"x-stainless-timeout": "0.01"})
    assert response.content == MESSAGE


def test_the_environments_http_proxy_is_used_but_not_for_loopback(start, upstream, monkeypatch):
    monkeypatch.setenv("http_proxy", upstream.url)
    monkeypatch.setenv("no_proxy", "")
    client = start(upstream.url, "far=http://gateway.invalid/v1")
    client.get("/far/models")
    client.get("/openai/models")
    assert [each.target for each in upstream.received] == ["http://gateway.invalid/v1/models", "/v1/models"]


@pytest.mark.parametrize("path", ["/openai/embeddings", "/anthropic/v1/messages"])
def test_a_refusal_that_only_the_caller_can_unpack_keeps_its_encoding(start, upstream, path):
    upstream.answer = reply(b"packed", 400, ["content-encoding: br"])
    with start(upstream.url).stream("POST", path, json=question()) as response:
        assert (response.headers["content-encoding"], b"".join(response.iter_raw())) == ("br", b"packed")


def test_an_upload_to_gemini_goes_on_through_its_route(start, upstream):
    client = start(upstream.url)
    for given, expected in (
        (f"{upstream.url}/upload/v1beta/files?id=1", f"{client.url}/gemini/upload/v1beta/files?id=1"),
        ("http://localhost:9/upload", "http://localhost:9/upload"),
    ):
        upstream.answer = reply(b"", headers=[f"x-goog-upload-url: {given}"])
        assert client.post("/gemini/upload/v1beta/files").headers["x-goog-upload-url"] == expected
