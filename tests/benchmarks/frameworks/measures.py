"""The measures that need a framework. Each gives the lines of a Markdown table."""

import os
import re
import tempfile
from collections.abc import Iterator
from functools import cache
from statistics import median

import httpx2

from warmprefix_testing._emulator.wire import serve

from .environments import BrokenRun, worker
from .recipes import recipes
from .stage import MODELS, REQUESTS, Run, on_conversation, open_stage

LLAMA_TURNS = [f"What does rule {n} say?" for n in range(8)]


def header(labels: list[str], figures: list[str]) -> str:
    return row(*labels, *figures) + "\n" + "|---" * len(labels) + "|--:" * len(figures) + "|"


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def play_all(framework: str) -> dict[str, dict[tuple[str, bool], Run]]:
    """By API, then by mode and leakiness. The recipe serves its own API, and `optimize_all` the others."""
    recipe = recipes()[framework]
    apis = [api for api in MODELS if framework != "openai-agents" or api.startswith("openai")]
    others = [api for api in apis if api != recipe.api]
    plain = [("plain", True), ("plain", False)]
    optimized = [("pinned", True), ("optimize", False), ("pinned", False)]
    runs: dict[str, dict[tuple[str, bool], Run]] = {api: {} for api in [recipe.api, *others]}
    with open_stage() as stage, worker(framework, stage.url) as do:
        for mode, leaky in plain + optimized:
            runs[recipe.api][mode, leaky] = stage.play(do, recipe.api, mode, leaky=leaky, recipe=recipe.code)
        for mode, leaky in plain + optimized:
            for api in others:
                runs[api][mode, leaky] = stage.play(do, api, mode, leaky=leaky)
    return runs


def cache_use(frameworks: list[str]) -> Iterator[str]:
    reference = cache(on_conversation)
    shares = ["Plain", "Pinned", "`Conversation`"]
    yield header(["Framework", "API"], [*shares, "Leaky bill", "Tidy bill", "Tidy bill, pinned"])
    for framework in frameworks:
        for api, runs in play_all(framework).items():
            plain, pinned, tidy = runs["plain", True], runs["pinned", True], runs["plain", False]
            yield row(
                framework,
                f"`{api}`",
                *(f"{run.share:.1%}" for run in (plain, pinned, reference(api))),
                f"{pinned.bill / plain.bill - 1:+.0%}",
                *(f"{runs[mode, False].bill / tidy.bill - 1:+.1%}" for mode in ("optimize", "pinned")),
            )


def cpu(frameworks: list[str]) -> Iterator[str]:
    yield header(["Framework"], ["Messages", "Its own, ms", "Added, ms", "Ratio"])
    for framework in frameworks:
        recipe = recipes()[framework]
        with open_stage() as stage, worker(framework, stage.url) as do:
            for messages in (200, 2000):
                pairs = stage.time_steps(do, recipe.api, recipe.code, messages)
                own = median(plain for plain, _ in pairs)
                added = median(pinned - plain for plain, pinned in pairs)
                yield row(framework, f"{messages:,}", f"{own * 1000:.1f}", f"{added * 1000:.1f}", f"{added / own:.2f}")


def reported_share(framework: str, flags: list[str]) -> str:
    """The hit ratio in the report of `warmprefix run`, which has to be the emulator's."""
    api = recipes()[framework].api
    with open_stage() as stage, tempfile.TemporaryFile("w+") as stderr:
        try:
            with worker(framework, stage.url, flags, stderr) as do:
                run = stage.play(do, api, "plain", own_caching=False)
        except BrokenRun as error:
            stderr.seek(0)
            raise BrokenRun(f"{error}\n{stderr.read()}") from None
        stderr.seek(0)
        report = stderr.read()
    found = re.search(rf"{REQUESTS} requests in 1 conversation, (\d+) breaks?\. Hit ratio: (\S+%)", report)
    if not found or found[2] != f"{run.share:.1%}":
        raise BrokenRun(f"The emulator counted {run.share:.1%} in one conversation, and the report says:\n{report}")
    return f"{found[2]} | {found[1]}"


def run_command(frameworks: list[str]) -> Iterator[str]:
    yield header(["Framework"], ["Hit ratio", "Breaks", "With `--pin-system`", "Breaks"])
    for framework in frameworks:
        yield row(framework, reported_share(framework, []), reported_share(framework, ["--pin-system"]))


def llama() -> Iterator[str]:
    server = os.environ.get("WARMPREFIX_LLAMA_URL")
    if not server:
        raise BrokenRun("This needs a server. Run it under tests/llama/with-server.")
    timings = []

    def forward(request: httpx2.Request) -> httpx2.Response:
        """The frameworks drop the server's timings, so they are read on the way."""
        headers = {"content-type": "application/json"}
        answer = httpx2.post(
            server + request.url.path, content=request.content, headers=headers, timeout=600, trust_env=False
        )
        timings.append(answer.raise_for_status().json()["timings"])
        return httpx2.Response(200, headers=headers, stream=httpx2.ByteStream(answer.content))

    yield header(["pydantic-ai"], ["Tokens prefilled", "Prefill, s"])
    options = {"own_caching": False, "rule_count": 40, "tool_count": 0, "max_tokens": 16}
    with serve(forward) as url, worker("pydantic-ai", url) as do:
        for mode in ("plain", "pinned"):
            timings.clear()
            do("converse", api="openai-chat", name="local", mode=mode, turns=LLAMA_TURNS, **options)
            later = timings[1:]
            tokens, milliseconds = (sum(each[name] for each in later) for name in ("prompt_n", "prompt_ms"))
            yield row(mode.capitalize(), f"{tokens:,}", f"{milliseconds / 1000:.1f}")
