"""One run of an agent against a fresh emulator, checked and then counted by the emulator."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from warmprefix import Conversation, Layer
from warmprefix.toolkit import reset_memory
from warmprefix_gemini import close_caches
from warmprefix_testing._emulator import Emulator, Exchange, Turn
from warmprefix_testing._emulator.wire import serve

from ..bill import pricing
from .apps.workload import Workload
from .environments import BrokenRun, Worker

MODELS = pricing.MODELS | {"openai-chat": pricing.MODELS["openai"]}
EMULATED_APIS = {
    "anthropic": "anthropic.messages",
    "openai": "openai.responses",
    "openai-chat": "openai.chat",
    "gemini": "gemini.generate",
}
TURNS = ["Add rate limiting to the login endpoint.", "Now cover it with tests."]
CALLS_A_TURN = 9
REQUESTS = len(TURNS) * (CALLS_A_TURN + 1)
TIMED_STEPS = 31


class Run(NamedTuple):
    share: float
    """Of all input tokens, those that were read from the cache."""
    bill: float


def scripted() -> Emulator:
    emulator = Emulator()
    for turn in range(len(TURNS)):
        for n in range(CALLS_A_TURN):
            emulator.script(Turn(tool_calls=[(f"tool_{n:02}", {"path": f"src/file_{turn}_{n}.py"})]))
        emulator.script("Done.")
    return emulator


def model_calls(emulator: Emulator) -> list[Exchange]:
    return [exchange for exchange in emulator.exchanges if exchange.api != "gemini.caches"]


def check(emulator: Emulator, api: str, leaky: bool) -> None:
    sent = model_calls(emulator)
    if emulator.refusals:
        raise BrokenRun(f"A request was refused: {emulator.refusals[0].response}")
    if [exchange.api for exchange in sent] != [EMULATED_APIS[api]] * REQUESTS:
        raise BrokenRun(f"Expected {REQUESTS} requests to {api}, and got {[exchange.api for exchange in sent]}.")
    for step, exchange in enumerate(sent):
        if leaky and Workload(step=step).clock.encode() not in exchange.content:
            raise BrokenRun(f"Request {step + 1} does not tell the model the time.")


def count(emulator: Emulator, api: str) -> Run:
    sent, provider = model_calls(emulator), api.removesuffix("-chat")
    share = sum(exchange.cached_tokens for exchange in sent) / sum(exchange.input_tokens for exchange in sent)
    bill = sum(pricing.request_bill(provider, exchange).total() for exchange in sent)
    return Run(share, bill + sum(map(pricing.cache_bill, emulator.all_gemini_caches)))


class Stage:
    """One address for all the runs, since a worker reads it when it starts."""

    url: str
    emulator: Emulator

    def play(self, do: Worker, api: str, mode: str, *, leaky: bool = True, **options: Any) -> Run:
        self.emulator = scripted()
        do("converse", api=api, name=MODELS[api], mode=mode, turns=TURNS, leaky=leaky, **options)
        check(self.emulator, api, leaky)
        return count(self.emulator, api)

    def time_steps(self, do: Worker, api: str, recipe: str, messages: int) -> list[list[float]]:
        """Pairs of CPU seconds, plain and pinned, for steps whose histories are about this long."""
        self.emulator = Emulator()
        calls = TIMED_STEPS + 1
        self.emulator.script(*[Turn(tool_calls=[("tool_00", {"path": "src/file.py"})])] * 2 * calls, "Done.", "Done.")
        seconds = do("time_steps", api=api, recipe=recipe, earlier_calls=(messages - calls) // 2)
        notes = [exchange.content.count(b"<warmprefix-note>") for exchange in self.emulator.exchanges]
        if notes[0::2] != [0] * (calls + 1) or notes[3::2] != [1] * calls:
            raise BrokenRun(f"Every second request should have a note, and they have {notes}.")
        return seconds[1:-1]  # The first and the last include the start and the end of the run.


@contextmanager
def open_stage() -> Iterator[Stage]:
    stage = Stage()
    with serve(lambda request: stage.emulator.transport.handle_request(request)) as stage.url:
        yield stage


def on_conversation(api: str) -> Run:
    """The leaky loop, moved to a `Conversation` with the clock as a layer."""
    reset_memory()
    emulator, workload = scripted(), Workload()
    chat = Conversation(
        f"{api}:{MODELS[api]}",
        layers=[
            Layer(id="rules", render=workload.rules),
            Layer(id="clock", priority=900, render=lambda _: workload.clock),
        ],
        client=emulator.client(api),
        options={"reasoning_effort": "none"} if api == "openai-chat" else {},
    )
    for text in TURNS:
        given: Any = text
        while given:
            chat.set_tools(workload.ordered(workload.tools))
            chat.send(given)
            given = [call.result(workload.run_tool(**call.arguments)) for call in chat.pending_calls]
        workload.step += 1
    close_caches()
    check(emulator, api, leaky=True)
    return count(emulator, api)
