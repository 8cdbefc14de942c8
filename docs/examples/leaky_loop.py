"""A plain SDK loop with three common mistakes, recorded for `warmprefix explain`. It runs on the emulator.

python docs/examples/leaky_loop.py requests.jsonl
"""

import sys

from warmprefix_record import watch
from warmprefix_testing import Emulator

RULES = "Read the code before you change it, and run the tests after. " * 200
TOOLS = [
    {"name": name, "description": f"The {name} tool. " * 80, "input_schema": {"type": "object"}}
    for name in ("edit", "grep", "read")
]

client = watch(Emulator().client("anthropic"), sys.argv[1], bodies=True)
messages = []
for step in range(16):
    tools = TOOLS if step < 4 else TOOLS[::-1]  # A server reconnects, and lists its tools in another order.
    progress = f"Done so far: {step // 9} of 3 tasks."
    if step == 13:
        messages[6] = {"role": "user", "content": "(old output removed)"}
    messages.append({"role": "user", "content": f"Output of step {step}. " * 150})
    reply = client.messages.create(
        model="claude-opus-5-5",
        max_tokens=1024,
        cache_control={"type": "ephemeral"},
        system=f"{RULES}\n{progress}",
        tools=tools,
        messages=messages,
    )
    messages.append({"role": "assistant", "content": reply.content})
