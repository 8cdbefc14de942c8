"""Bad input gets a clear error and harms nobody else, and keys and pages go only where they should."""

import gzip
import json
import threading

import pytest

from benchmarks.proxy.running import free_port
from proxy.servers import (
    MESSAGE,
    PATIENCE,
    STREAM_HEAD,
    chunk,
    connect,
    question,
    read_until,
    serving,
    until,
)
from warmprefix import ConfigError
from warmprefix_proxy import read_upstreams

MESSAGES = "/anthropic/v1/messages"
LIMIT = 64 * 2**20
PAGES = ("/", "/report.json", "/metrics")


def status_of(connection):
    with connection:
        return int(read_until(connection, b"\r\n").split()[1])


def statuses(client, **arguments):
    return [client.get(path, **arguments).status_code for path in PAGES]


@pytest.mark.parametrize(
    "target",
    [
        "/openai/../admin",
        "/openai/%2e%2E/admin",
        "/openai/a/..%2f..%2fadmin",
        "/openai/..\\admin",
        "/openai/..;/admin",
        "/openai/%252e%252e/admin",
        "/openai/..",
        "/openai/./..",
    ],
)
def test_no_path_leaves_its_route(start, upstream, target):
    assert status_of(connect(start(upstream.url).url, target, method="GET")) == 400
    assert not upstream.received


@pytest.mark.parametrize(
    "target", ["http://{}/anthropic/x", "//{}/x", "/anthropic@{}/x", "/anthropic//{}/x", "/anthropic/@{}"]
)
def test_no_request_chooses_another_host(start, upstream, target):
    with serving() as other:
        host = other.url.removeprefix("http://")
        sent = connect(start(upstream.url).url, target.format(host), f"x-forwarded-host: {host}", method="GET")
        assert status_of(sent) in (200, 404)
        assert not other.received


def test_an_unknown_route_names_those_that_there_are(start, upstream):
    response = start(upstream.url, f"local={upstream.url}").post("/v1/messages", json=question())
    assert response.status_code == 404
    assert "/anthropic, /openai, /gemini, /local" in response.json()["error"]["message"]


@pytest.mark.parametrize("path", [*PAGES, "/healthz", "/openai/models"])
def test_on_loopback_a_foreign_host_is_refused(start, upstream, path):
    client = start(upstream.url)
    for host in ("rebound.example", "localhost.example:80", "127.0.0.1.example", "example@localhost", "["):
        assert client.get(path, headers={"host": host}).status_code == 403
    assert not upstream.received
    for host in ("localhost:1", "LOCALHOST", "127.0.0.1", "[::1]:80"):
        assert client.get(path, headers={"host": host}).status_code == 200


def test_on_another_address_the_pages_are_off_without_a_token(start, upstream):
    client = start(upstream.url, host="0.0.0.0")
    assert statuses(client) == statuses(client, params={"token": ""}) == [403] * 3
    assert client.proxy.page_url is None
    for path in ("/healthz", "/openai/models"):
        assert client.get(path, headers={"host": "proxy.example"}).status_code == 200


def test_on_another_address_the_pages_need_the_token(start, upstream):
    client = start(upstream.url, host="0.0.0.0", token="sésame")
    assert statuses(client) == statuses(client, params={"token": "sesame"}) == [401] * 3
    assert statuses(client, params={"token": "sésame"}) == [200] * 3
    assert "sésame" not in client.proxy.page_url


def test_with_bodies_the_page_and_the_report_need_a_token_that_is_made_up(start, upstream):
    client = start(upstream.url, bodies=True)
    token = client.proxy.page_url.partition("?token=")[2]
    assert statuses(client) == [401, 401, 200]
    assert statuses(client, headers={"authorization": f"Bearer {token}"}) == [200] * 3
    assert token not in start(upstream.url, bodies=True).proxy.page_url


def test_an_unchanged_page_is_not_sent_again(start, upstream, report):
    client = start(upstream.url)
    known = {"if-none-match": client.get("/").headers["etag"]}
    assert client.get("/", headers=known).status_code == 304
    client.post(MESSAGES, json=question())
    until(lambda: report.records)
    assert client.get("/", headers=known).status_code == 200


def test_a_dead_upstream_gives_a_502_with_its_address_and_no_secret(start, upstream, report, caplog):
    caplog.set_level("INFO", "warmprefix.proxy")
    port = free_port()
    client = start(upstream.url, f"anthropic=http://user:secret@127.0.0.1:{port}/secret?key=secret")
    response = client.post(f"{MESSAGES}?key=secret", json=question(), headers={"x-api-key": "secret"})

    assert response.status_code == 502
    assert f"127.0.0.1:{port}" in response.json()["error"]["message"]
    assert "secret" not in response.text + caplog.text
    assert until(lambda: report.unseen) == [("failed with 502", False)]
    assert client.get("/openai/models").status_code == 200
    assert 'responses_total{status="502",upstream="anthropic"} 1.0' in client.get("/metrics").text


@pytest.mark.parametrize("answer", [b"", b"SSH-2.0\r\n\r\n"])
def test_an_upstream_that_hangs_up_or_speaks_no_http(start, upstream, answer):
    upstream.answer = answer
    assert start(upstream.url).post(MESSAGES, json=question()).status_code == 502


@pytest.mark.parametrize("how", ["announced", "chunked", "packed"])
def test_a_model_request_past_the_limit(start, upstream, how):
    client = start(upstream.url)
    if how == "announced":
        assert status_of(connect(client.url, MESSAGES, length=LIMIT + 1)) == 413
    else:
        packed = {"content": gzip.compress(bytes(LIMIT + 1), 1), "headers": {"content-encoding": "gzip"}}
        response = client.post(MESSAGES, **(packed if how == "packed" else {"content": iter([bytes(2**20)] * 65)}))
        assert response.status_code == 413
        assert "64 MiB" in response.text
    assert not upstream.received
    assert client.post(MESSAGES, json=question()).content == MESSAGE


@pytest.mark.parametrize("path", [MESSAGES, "/openai/files"])
def test_a_client_that_stalls_in_sending_is_told_so(start, upstream, monkeypatch, path):
    monkeypatch.setattr("warmprefix_proxy._upload.STALL_SECONDS", 0.5)
    client = start(upstream.url)
    stalled = connect(client.url, path, content=b"{", length=100)
    assert client.post(MESSAGES, json=question()).content == MESSAGE
    assert status_of(stalled) == 408


def test_half_a_request_is_never_sent(start, upstream, report):
    client = start(upstream.url)
    connect(client.url, MESSAGES, content=b"{", length=100).close()
    until(lambda: 'status="499"' in client.get("/metrics").text)
    assert not upstream.received + report.records + report.unseen


def test_a_client_that_stalls_in_reading_holds_up_only_its_own_reply(start, upstream):
    is_held_up = threading.Event()

    def flood(connection):
        connection.sendall(STREAM_HEAD)
        connection.settimeout(1)
        with pytest.raises(TimeoutError):
            for _ in range(500):
                connection.sendall(chunk(bytes(2**20)))
        is_held_up.set()

    upstream.answer = flood
    with serving() as other:
        client = start(upstream.url, f"anthropic={other.url}")
        with connect(client.url, "/openai/files/1/content", method="GET"):
            assert is_held_up.wait(PATIENCE)
            assert client.post(MESSAGES, json=question()).content == MESSAGE


def test_a_websocket_gets_426_and_an_offer_of_http2_is_passed_over(start, upstream):
    url = start(upstream.url).url
    assert (
        status_of(connect(url, "/openai/responses", "connection: Upgrade", "upgrade: websocket", method="GET")) == 426
    )
    content = json.dumps(question()).encode()
    assert status_of(connect(url, MESSAGES, "connection: Upgrade", "upgrade: h2c", content=content)) == 200
    assert [(each.content, each.header("upgrade")) for each in upstream.received] == [(content, None)]


def test_an_aws_signature_is_refused_by_name(start, upstream):
    headers = {"authorization": "AWS4-HMAC-SHA256 Credential=dummy/x, SignedHeaders=host, Signature=0"}
    response = start(upstream.url).post(MESSAGES, json=question(), headers=headers)
    assert (response.status_code, "AWS signature" in response.text, upstream.received) == (400, True, [])


def test_a_port_in_use(start, upstream):
    with pytest.raises(ConfigError, match=r"in use.*--port"):
        start(upstream.url, port=upstream.server_address[1])


def test_an_upstream_that_is_the_proxy_itself(start, upstream):
    port = free_port()
    with pytest.raises(ConfigError, match="this proxy itself"):
        start(upstream.url, f"openai=http://localhost:{port}/openai", port=port)


@pytest.mark.parametrize(
    "arguments",
    [
        ["secret"],
        ["http://a/?key=secret"],
        ["a/b=http://a"],
        ["a="],
        ["a=localhost:80/secret"],
        ["a=ftp://secret"],
        ["a=http://"],
        ["a=http://secret:99999"],
        ["a=http://secret:x"],
        ["metrics=http://a"],
        ["a=http://a"] * 2,
    ],
)
def test_a_wrong_upstream_is_refused_without_being_quoted(arguments):
    with pytest.raises(ConfigError, match="upstream") as refused:
        read_upstreams(arguments)
    assert "secret" not in str(refused.value)
