"""Paths and small builders shared by the tests."""

import json
from pathlib import Path

import httpx2

from warmprefix import Config, Conversation, Layer, Tool
from warmprefix_testing import Emulator, Turn

ROOT = Path(__file__).parent.parent

# Third-party recordings are not part of the repository; tests that need them skip without them.
SHARED_DATA = ROOT.parent / "shared" / "data"
TRACES = sorted((SHARED_DATA / "traces").glob("*.json"))
RECORDED = sorted((SHARED_DATA / "recorded").glob("*.json"))

ANTHROPIC = "anthropic:claude-opus-5-5"
RESPONSES = "openai:gpt-5.6-sol"
CHAT = "openai-chat:gpt-4.1"
GEMINI = "gemini:gemini-3.8-flash"
MODELS = [ANTHROPIC, RESPONSES, CHAT, GEMINI]
BEDROCK = "bedrock:global.anthropic.claude-opus-5-5"
EVERY_API = [*MODELS, BEDROCK]

# Longer than every model's minimum.
RULES = "\n".join(f"Rule {n}: read module {n} before you change it, and run its tests after." for n in range(300))
TOOLS = [
    Tool(name=name, description=f"Runs {name}.", parameters={"properties": {"path": {"type": "string"}}})
    for name in ("edit", "grep", "read")
]


def start(emulator, model, *layers, cache=None, asynchronous=False, **arguments):
    """A conversation on the emulator, with RULES, TOOLS and Gemini's implicit caching unless told otherwise."""
    defaults = {
        "layers": [Layer(id="rules", render=RULES), *layers],
        "tools": TOOLS,
        "client": emulator.client(model, asynchronous=asynchronous),
        "config": Config(prompt_cache={"gemini_strategy": "implicit", **(cache or {})}),
    }
    return Conversation(model, **defaults | arguments)


def calling(*names, thinking="Let me look."):
    return Turn(tool_calls=[(name, {"path": "a.py"}) for name in names or ["grep"]], thinking=thinking)


def results(chat, text="done"):
    return [call.result(text) for call in chat.pending_calls]


def requests(emulator):
    return [exchange for exchange in emulator.exchanges if exchange.api != "gemini.caches"]


def sent(emulator, index=-1):
    """One request's body, as searchable text."""
    return json.dumps(requests(emulator)[index].body, ensure_ascii=False)


def events(chat, type):
    return [event for event in chat.events if event.type == type]


def breaks(chat):
    return [(event.reason, event.location.section) for event in events(chat, "ctx.prefix.break")]


def reads_all(emulator, index=-1, earlier=-2):
    """Whether one request read all of an earlier one, but for the API's rounding."""
    now, before = requests(emulator)[index], requests(emulator)[earlier]
    rounded = now.api == "openai.chat" and now.model.startswith("gpt-4")
    return now.cached_tokens >= (before.input_tokens // 128 * 128 if rounded else before.input_tokens)


def canned(model, *responses):
    """A real SDK client that gets these responses (JSON, or event-stream text), and the bodies that it posts."""
    bodies, waiting = [], list(responses)

    def answer(request):
        bodies.append(json.loads(request.content))
        response = waiting.pop(0) if len(waiting) > 1 else waiting[0]
        if isinstance(response, str):
            return httpx2.Response(200, text=response, headers={"content-type": "text/event-stream"})
        return httpx2.Response(200, text=json.dumps(response), headers={"content-type": "application/json"})

    stand_in = Emulator()
    stand_in.transport = httpx2.MockTransport(answer)
    return stand_in.client(model), bodies


def event_stream(*chunks):
    lines = ((f"event: {c['type']}\n" if "type" in c else "") + f"data: {json.dumps(c)}\n\n" for c in chunks)
    return "".join(lines)


def save_under(folder, path, content):
    file = folder / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return file
