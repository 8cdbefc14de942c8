"""CPU of a `send` beside that of another checkout, in one run. The two take turns, so they share the machine's load.

uv run python tests/benchmarks/beside.py OTHER_CHECKOUT [MODEL...]
"""

import os
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

from client_cost import MODELS, TOOLS, cpu_ms, instant_client, layers, step

from warmprefix import Conversation
from warmprefix_autopilot import Autopilot

SAMPLES = {10: 101, 200: 51, 2000: 11}
ROOT = Path(__file__).resolve().parents[2]


def serve(model):
    """Answers each line of "size pilot" with the CPU of one send."""
    client = instant_client(model)
    chat = Conversation(model, client=client, layers=layers(), tools=TOOLS)
    for line in sys.stdin:
        size, pilot = map(int, line.split())
        while len(chat.messages) < size - 2:
            step(chat)
        # It must not clear the history, whose length is what is measured.
        plugins = [Autopilot(clear_results=False)] if pilot else []
        loaded = Conversation.loads(chat.dumps(), layers=layers(), client=client, plugins=plugins)
        with loaded:
            step(loaded)
            print(cpu_ms(partial(step, loaded)), flush=True)


def start(checkout, model):
    sources = [checkout / "core/src", *checkout.glob("p*/*/src")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sources))}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    return subprocess.Popen([sys.executable, __file__, "--serve", model], env=environment, **pipes)


def ask(worker, size, pilot):
    worker.stdin.write(f"{size} {pilot}\n")
    return float(worker.stdout.readline())


def compare(other, models):
    if hasattr(os, "sched_setaffinity"):  # One core may be slower than another.
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print("| API | Messages | Theirs, ms | Ours | With the autopilot: theirs, ms | Ours |\n|---|--:|--:|--:|--:|--:|")
    for model in models:
        with start(other, model) as theirs, start(ROOT, model) as ours:
            for size, count in SAMPLES.items():
                cells = []
                for pilot in (0, 1):
                    samples = [(ask(theirs, size, pilot), ask(ours, size, pilot)) for _ in range(count)]
                    their_ms = statistics.median(old for old, _ in samples)
                    ratio = statistics.median(new / old for old, new in samples)
                    cells += [f"{their_ms:.2f}", f"{ratio:.2f}x"]
                print(f"| `{model.partition(':')[0]}` | {size:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        serve(sys.argv[2])
    else:
        compare(Path(sys.argv[1]).resolve(), sys.argv[2:] or MODELS)
