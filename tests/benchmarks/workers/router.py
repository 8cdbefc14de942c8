"""The cached share of conversations on one server, and on four behind vllm-router."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import httpx2
import openai

from servers import PATIENCE, free_port
from warmprefix import Conversation, Layer
from warmprefix.toolkit import reset_memory
from warmprefix_testing import Emulator
from warmprefix_testing._emulator.wire import serve

from ..bill.contestants import environment

MODEL = "openai-chat:Qwen/Qwen3.5-9B"
LAYERS = [Layer(id="rules", render="Answer from the handbook. " * 300)]
CONVERSATIONS = 100
TURNS = 8
REPLICAS = 4


def answer(emulator: Emulator, request: httpx2.Request) -> httpx2.Response:
    if request.method == "GET":  # The router's health check.
        return httpx2.Response(200, stream=httpx2.ByteStream(b""))
    return emulator.transport.handle_request(request)


@contextmanager
def router(urls: list[str]) -> Iterator[str]:
    program = environment("vllm-router", ("vllm-router==0.1.17",)).with_name("vllm-router")
    port = free_port()
    command = [program, "--host", "127.0.0.1", "--port", str(port), "--policy", "consistent_hash"]
    command += ["--prometheus-host", "127.0.0.1", "--prometheus-port", str(free_port()), "--worker-urls", *urls]
    with subprocess.Popen(command, env={}, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until_ready(f"http://127.0.0.1:{port}/health")
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def wait_until_ready(url: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(httpx2.TransportError):
            if httpx2.get(url, trust_env=False).is_success:
                return
        time.sleep(0.1)
    raise TimeoutError("vllm-router did not start.")


class WithoutHeader(httpx2.HTTPTransport):
    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        del request.headers["x-session-id"]
        return super().handle_request(request)


def measure(replicas: int, sends_header: bool) -> str:
    """The conversations take turns. At the end a fork of each sends once."""
    reset_memory()
    emulators = [Emulator(strict=False) for _ in range(replicas)]
    with ExitStack() as stack:
        urls = [stack.enter_context(serve(partial(answer, emulator))) for emulator in emulators]
        url = stack.enter_context(router(urls)) if replicas > 1 else urls[0]
        http_client = httpx2.Client(transport=httpx2.HTTPTransport() if sends_header else WithoutHeader())
        client = stack.enter_context(openai.OpenAI(api_key="dummy", base_url=f"{url}/v1", http_client=http_client))
        chats = [Conversation(MODEL, layers=LAYERS, client=client) for _ in range(CONVERSATIONS)]
        for turn in range(TURNS):
            for number, chat in enumerate(chats):
                chat.send(f"Customer {number} asks question {turn}. " * 100)
        loads = [len(emulator.exchanges) for emulator in emulators]
        forks = [chat.fork().send("And what else?").usage for chat in chats]

    def share(usages) -> float:
        return sum(usage.cached_input_tokens for usage in usages) / sum(usage.input_tokens for usage in usages)

    return f"{share([chat.usage for chat in chats]):.1%} | {share(forks):.1%} | {max(loads) / sum(loads):.0%}"


def table() -> Iterator[str]:
    yield "| | Cached | Forks' cached | Busiest server's requests |"
    yield "|---|--:|--:|--:|"
    yield f"| One server | {measure(1, sends_header=True)} |"
    yield f"| Four replicas | {measure(REPLICAS, sends_header=True)} |"
    yield f"| The same without the header | {measure(REPLICAS, sends_header=False)} |"
