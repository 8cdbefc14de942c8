"""A real Redis and a real PostgreSQL, each on a free loopback port for the length of a `with` block."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

PASSWORD = "not-to-be-shown"
PATIENCE = 60
NOBODY = 65534


class Server:
    """`url` holds `PASSWORD`. The port stays the same through a restart."""

    def __init__(self, command, *, url, port, folder, answers, **options):
        self.url = url
        self.port = port
        self._command = command
        self._output = folder / "output.txt"
        self._answers = answers
        self._options = {"cwd": folder, "stderr": subprocess.STDOUT, **options}
        self._process = None

    def start(self):
        """Returns once it answers."""
        with self._output.open("a") as output:
            self._process = subprocess.Popen(self._command, stdout=output, **self._options)
        deadline = time.monotonic() + PATIENCE
        while not self._answers():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{self._command[0]} did not start:\n{self._output.read_text()}")
            time.sleep(0.02)

    def freeze(self):
        """Connections are still accepted, and nothing is answered."""
        self._signal(signal.SIGSTOP)

    def thaw(self):
        self._signal(signal.SIGCONT)

    def kill(self):
        """As a crash. PostgreSQL keeps what was committed, and Redis nothing."""
        self.freeze()  # So that it starts no more children.
        killed = self._signal(signal.SIGKILL)
        self._process.wait(PATIENCE)
        deadline = time.monotonic() + PATIENCE
        while any(map(is_running, killed)) and time.monotonic() < deadline:
            time.sleep(0.02)

    def stop(self):
        """In good order, which frees PostgreSQL's shared memory."""
        if self._process and self._process.poll() is None:
            self.thaw()
            self._process.send_signal(signal.SIGINT)
            try:
                self._process.wait(PATIENCE)
            except subprocess.TimeoutExpired:
                self.kill()

    def restart(self):
        """Whether it is running, frozen or dead."""
        self.stop()
        self.start()

    def _signal(self, number):
        """To its children too, which PostgreSQL puts in process groups of their own. Gives the processes."""
        if self._process.poll() is not None:
            return []
        children = children_of(self._process.pid)
        for pid in (self._process.pid, *children):
            with suppress(ProcessLookupError):
                os.kill(pid, number)
        return children


def children_of(parent):
    return [int(path.name) for path in Path("/proc").glob("[0-9]*") if status(path.name)[1:2] == [str(parent)]]


def is_running(pid):
    return status(pid)[:1] not in ([], ["Z"])


def status(pid):
    """The state, the parent and so on. Nothing if the process has gone, or this is not Linux."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return []


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def find(program, package, *folders):
    path = shutil.which(program, path=os.pathsep.join([*os.get_exec_path(), *map(str, folders)]))
    if path is None:
        give_up = pytest.fail if os.environ.get("WARMPREFIX_NEEDS_SERVERS") else pytest.skip
        give_up(f"{program} was not found. Install {package}, as .ci/install does.")
    return Path(path)


@contextmanager
def running(server):
    try:
        server.start()
        yield server
    finally:
        server.stop()


@contextmanager
def redis_server():
    program = find("redis-server", "redis-server")
    port = free_port()
    command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--requirepass", PASSWORD]

    def answers():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
            connection.sendall(f"AUTH {PASSWORD}\r\n".encode())
            return connection.recv(16).startswith(b"+OK")
        return False

    with TemporaryDirectory() as folder:
        url = f"redis://:{PASSWORD}@127.0.0.1:{port}"
        with running(Server(command, url=url, port=port, folder=Path(folder), answers=answers)) as server:
            yield server


@contextmanager
def postgres_server():
    """Its user may make more databases. Making the cluster takes a second or two, so share one where you can."""
    debians = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    programs = find("postgres", "postgresql", *debians).resolve().parent
    port = free_port()
    address = ["-h", "127.0.0.1", "-p", str(port)]

    def answers():
        return subprocess.call([programs / "pg_isready", "-q", *address, "-U", "test", "-d", "postgres"]) == 0

    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "password").write_text(PASSWORD)
        owner = {}
        if os.geteuid() == 0:  # PostgreSQL refuses root.
            owner = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
            for path in (folder, folder / "password"):
                os.chown(path, NOBODY, NOBODY)
        settings = ["-U", "test", "-A", "password", "--pwfile=password", "-E", "UTF8", "--locale=C", "-N"]
        initdb = [programs / "initdb", "-D", "data", *settings]
        subprocess.run(initdb, cwd=folder, check=True, stdout=subprocess.DEVNULL, **owner)

        command = [programs / "postgres", "-D", "data", *address, "-k", "", "-F"]
        url = f"postgresql://test:{PASSWORD}@127.0.0.1:{port}/postgres"
        with running(Server(command, url=url, port=port, folder=folder, answers=answers, **owner)) as server:
            yield server
