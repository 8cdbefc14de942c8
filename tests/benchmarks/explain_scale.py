"""Time and peak memory of `warmprefix explain --json` on logs of 50 and 200 MB, in four shapes.

python tests/benchmarks/explain_scale.py
"""

import json
import os
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

SIZES_MB = (50, 200)
LIMIT_MB = 300
MARKER = {"cache_control": {"type": "ephemeral"}}
SYSTEM = "Read the code before you change it. " * 200


def pair(number, system, messages):
    body = {"model": "claude-opus-5-5", "system": system, "messages": messages, **MARKER}
    usage = {"input_tokens": 9, "cache_read_input_tokens": 2000, "cache_creation_input_tokens": 300}
    return {"time": 1.79e9 + number / 100, "request": body, "response": {"usage": usage}}


def step(name, number):
    return [
        {"role": "assistant", "content": f"Step {number} of {name}."},
        {"role": "user", "content": f"Result {number} of {name}. " * 30},
    ]


def agents(width=50, steps=40, clock_every=10):
    """`width` conversations at a time. The system text of each changes on every tenth step."""
    numbers = count()
    for batch in count():
        histories = [[{"role": "user", "content": f"Task {batch}-{n}."}] for n in range(width)]
        for turn in range(steps):
            for n, messages in enumerate(histories):
                yield pair(next(numbers), f"{SYSTEM}{turn // clock_every}", messages)
                messages += step(f"{batch}-{n}", turn)


def one_shots():
    for number in count():
        yield pair(number, "Classify the text. " * 40, [{"role": "user", "content": f"Text {number}."}])


def events():
    """One conversation that never ends."""
    for number in count():
        stamp = {
            "warmprefix_log": 1,
            "conversation": "c",
            "model": "anthropic:claude-opus-5-5",
            "time": 1.79e9 + number,
        }
        new = [["messages", 2 * number + n, 2 * number + n, 500] for n in range(2)]
        request = {"kind": "send", "stable_prefix_key": "0" * 64, "lifetime_seconds": 300, "layers": []}
        yield stamp | {"type": "model.request", **request, "shared_segments": 2 * number, "new_segments": new}
        usage = {"input_tokens": 2300, "cached_input_tokens": 2000, "cache_creation_input_tokens": 300}
        yield stamp | {"type": "token_usage", "usage": usage, "verdict": "hit"}


SHAPES = {
    "50 agents at a time": agents,
    "one long conversation": lambda: agents(width=1, steps=10**6),
    "small one-shot requests": one_shots,
    "events of one conversation": events,
}


def measure(log):
    command = [sys.executable, "-c", "from warmprefix_cli.main import app; app()", "explain", "--json", log]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        requests = sum(b'"verdict"' in line for line in process.stdout)
        _, status, used = os.wait4(process.pid, 0)
    assert status == 0
    return requests, used.ru_utime + used.ru_stime, used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def main():
    print("| Log | Size | Requests | CPU | Peak memory |\n|---|---|---|---|---|")
    peaks = []
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.jsonl")
        for name, shape in SHAPES.items():
            for size in SIZES_MB:
                with log.open("w") as file:
                    lines, left = shape(), size * 10**6
                    while left > 0:
                        left -= file.write(json.dumps(next(lines)) + "\n")
                requests, seconds, peak = measure(log)
                peaks.append(peak)
                print(f"| {name} | {size} MB | {requests:,} | {seconds:.0f} s | {peak:.0f} MB |", flush=True)
    sys.exit(max(peaks) >= LIMIT_MB)


if __name__ == "__main__":
    main()
