"""An upstream that answers byte for byte as it is told, and clients that send likewise."""

import json
import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress
from typing import NamedTuple
from urllib.parse import urlsplit

import h11

from support import RULES
from warmprefix_proxy import Page

PATIENCE = 20
USAGE = {"input_tokens": 7, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 0, "output_tokens": 3}
MESSAGE = json.dumps(
    {"id": "msg_1", "type": "message", "content": [], "stop_reason": "end_turn", "usage": USAGE}
).encode()
FIRST_EVENT = b"data: %s\n\n" % json.dumps({"type": "message_start", "message": {"usage": USAGE}}).encode()
STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"


def question(text="Hello", **fields):
    messages = [{"role": "user", "content": text}]
    return {"model": "claude-opus-5-5", "max_tokens": 9, "system": RULES, "messages": messages} | fields


def reply(content=MESSAGE, status=200, headers=()):
    lines = [f"HTTP/1.1 {status} X", f"content-length: {len(content)}", *headers]
    return "\r\n".join([*lines, "", ""]).encode() + content


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)
    return found


class Received(NamedTuple):
    method: str
    target: str
    headers: list[tuple[str, str]]
    content: bytearray

    def header(self, name):
        return dict(self.headers).get(name)


class Upstream(socketserver.ThreadingTCPServer):
    """`answer` is the bytes of a reply, or a function of the socket. Each connection serves one request."""

    daemon_threads = True
    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.received = []
        self.answer = reply()

    def finish_request(self, connection, _):
        connection.settimeout(PATIENCE)
        parser = h11.Connection(h11.SERVER)
        with suppress(OSError, h11.RemoteProtocolError):
            while not isinstance(event := parser.next_event(), h11.EndOfMessage | h11.ConnectionClosed):
                if event is h11.NEED_DATA:
                    parser.receive_data(connection.recv(1 << 16))
                elif isinstance(event, h11.Request):
                    headers = [(name.decode(), value.decode()) for name, value in event.headers]
                    received = Received(event.method.decode(), event.target.decode(), headers, bytearray())
                    self.received.append(received)
                else:
                    received.content.extend(event.data)
            if callable(self.answer):
                self.answer(connection)
            else:
                connection.sendall(self.answer.replace(b"\r\n", b"\r\nconnection: close\r\n", 1))


@contextmanager
def serving():
    with Upstream() as upstream:
        threading.Thread(target=upstream.serve_forever, args=[0.01], daemon=True).start()
        yield upstream
        upstream.shutdown()


def connect(url, target, *headers, content=b"", method="POST", length=None):
    """Sends a request exactly so, and gives the socket."""
    address = urlsplit(url)
    connection = socket.create_connection((address.hostname, address.port), PATIENCE)
    size = len(content) if length is None else length
    lines = [f"{method} {target} HTTP/1.1", f"host: {address.netloc}", f"content-length: {size}", *headers]
    connection.sendall("\r\n".join([*lines, "", ""]).encode() + content)
    return connection


def read_until(connection, end):
    data = b""
    while end not in data:
        more = connection.recv(1 << 16)
        assert more, data
        data += more
    return data


class Collected:
    """A report that keeps what it is given."""

    def __init__(self):
        self.records, self.estimates, self.unseen = [], [], []
        self.add, self.add_estimate = self.records.append, self.estimates.append

    def add_unseen(self, reason, *, may_be_billed):
        self.unseen.append((reason, may_be_billed))

    def page(self, exports):
        return Page(f"{len(self.records)} {exports}", "default-src 'none'")

    def json(self):
        return "{}"

    def metrics(self):
        return []
