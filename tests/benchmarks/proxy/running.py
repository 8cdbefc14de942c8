"""A proxy in a process of its own, and what Linux says that the process uses."""

import re
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2

from ..programs.traffic import BrokenRun
from .contestants import Contestant, Ours
from .isolation import bare_environment, require_isolation

CLOCKED = Path(__file__).with_name("apps") / "clocked.py"
PATIENCE_SECONDS = 180
QUIET_SECONDS = 0.1


@dataclass
class Running:
    contestant: Contestant
    url: str
    pid: int

    def client(self, account: str = "one") -> httpx2.Client:
        """Whatever host it is asked for, it sends to this proxy."""
        transport = ToProxy(self, self.contestant.key(account))
        return httpx2.Client(transport=transport, timeout=PATIENCE_SECONDS, trust_env=False)

    def get(self, path: str) -> httpx2.Response:
        return httpx2.get(self.url + path, timeout=PATIENCE_SECONDS, trust_env=False).raise_for_status()

    def cpu_ms(self) -> float:
        """Of all its threads, once it is quiet, so that work which follows a reply counts."""
        clock = ~self.pid << 3 | 2  # What clock_getcpuclockid gives. Unlike /proc, it counts nanoseconds.
        before = time.clock_gettime(clock)
        for _ in range(round(PATIENCE_SECONDS / QUIET_SECONDS)):
            time.sleep(QUIET_SECONDS)
            now = time.clock_gettime(clock)
            if now - before < QUIET_SECONDS / 20:
                return now * 1000
            before = now
        raise BrokenRun(f"{self.contestant.name} never came to rest.")

    def mebibytes(self) -> float:
        return self._status("VmRSS") / 1024

    def peak_mebibytes(self) -> float:
        return self._status("VmHWM") / 1024

    def _status(self, name: str) -> int:
        return int(re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[1])


class ToProxy(httpx2.HTTPTransport):
    def __init__(self, proxy: Running, key: str) -> None:
        super().__init__(trust_env=False)
        self._proxy = proxy
        self._key = key

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        request.url = httpx2.URL(self._proxy.url + self._proxy.contestant.path(request.url.path))
        request.headers["host"] = request.url.netloc.decode()
        for name in ("x-api-key", "x-goog-api-key", "authorization"):
            if name in request.headers:
                request.headers[name] = request.headers[name].replace("dummy", self._key)
        return super().handle_request(request)


@contextmanager
def start(contestant: Contestant, upstream: str, clock: Path | None = None) -> Iterator[Running]:
    """With `clock`, the process's time is ahead by the seconds in that file."""
    if not isinstance(contestant, Ours):
        require_isolation()
    with TemporaryDirectory() as folder:
        home, port, script = Path(folder), free_port(), contestant.script()
        command = [script, *contestant.arguments(port, upstream, home)]
        if clock:
            command = [script.with_name("python"), CLOCKED, clock, *command]
        variables = bare_environment(home) | contestant.variables
        output = home / "output.txt"
        with (
            output.open("w") as file,
            subprocess.Popen(command, cwd=home, env=variables, stdout=file, stderr=file) as process,
        ):
            try:
                proxy = Running(contestant, f"http://127.0.0.1:{port}", process.pid)
                if not becomes_ready(proxy, process):
                    raise BrokenRun(f"{contestant.name} did not start:\n{output.read_text()[-3000:]}")
                yield proxy
            finally:
                process.kill()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def becomes_ready(proxy: Running, process: subprocess.Popen) -> bool:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx2.HTTPError):
            proxy.get(proxy.contestant.health)
            return True
        time.sleep(0.1)
    return False
