"""A plain agent loop's request bodies, built without warmprefix, and the faults that can be planted in them."""

import copy
import json
from dataclasses import dataclass, field

import httpx2
from typer.testing import CliRunner

from warmprefix_cli.main import app
from warmprefix_cli.traces import SAMPLE
from warmprefix_record import watch
from warmprefix_testing import Emulator

MODELS = {
    "anthropic": ("claude-opus-5-5", "claude-sonnet-4-6"),
    "openai": ("gpt-5.6-sol", "gpt-5.6-terra"),
    "openai-chat": ("gpt-4.1", "gpt-4o"),
    "gemini": ("gemini-2.5-flash", "gemini-2.5-pro"),
}
APIS = list(MODELS)
FORMS = ("bodies", "pairs", "hashes")
MARKER = {"cache_control": {"type": "ephemeral"}}
POLICY = "\n".join(f"Policy {n}: check every figure twice before you report it to anyone." for n in range(200))
SPARE_TOOLS = [
    {"name": name, "description": f"Runs {name}.", "parameters": {"type": "object", "properties": {}}}
    for name in ("spare_one", "spare_two", "spare_three")
]


@dataclass
class Prompt:
    """A message is `(role, text, calls)`, where a tool result's `calls` is the id that it answers."""

    api: str
    system: str
    tools: list
    messages: list
    model: str = ""
    settings: dict = field(default_factory=dict)
    marked: bool = True
    pause: float = 1
    forgotten: bool = False

    @property
    def path(self):
        paths = {"anthropic": "/v1/messages", "openai": "/v1/responses", "openai-chat": "/v1/chat/completions"}
        return paths.get(self.api, f"/v1beta/models/{self.model}:generateContent")

    def index(self, position):
        """Where a message begins in the body."""
        shorter = copy.copy(self)
        shorter.messages = [*self.messages[:position]]
        body = shorter.body()
        return len(body.get("messages") or body.get("input") or body.get("contents") or ())

    def body(self):
        return getattr(self, "_" + self.api.replace("-", "_"))() | self.settings

    def _anthropic(self):
        messages = []
        for role, text, calls in self.messages:
            blocks = [{"type": "text", "text": text}] if text else []
            if role == "tool":
                blocks = [{"type": "tool_result", "tool_use_id": calls, "content": text}]
            else:
                blocks += [{"type": "tool_use", "id": id, "name": name, "input": args} for id, name, args in calls]
            messages.append({"role": "assistant" if role == "assistant" else "user", "content": blocks})
        marker = MARKER if self.marked else {}
        if messages:
            messages[-1]["content"][-1] |= marker
        return {
            "model": self.model,
            "max_tokens": 16,
            "tools": [
                {"name": t["name"], "description": t["description"], "input_schema": t["parameters"]}
                for t in self.tools
            ],
            "system": [{"type": "text", "text": self.system, **marker}],
            "messages": messages,
        }

    def _openai(self):
        marker = {"prompt_cache_breakpoint": {"mode": "explicit"}} if self.marked else {}
        items = [{"role": "developer", "content": [{"type": "input_text", "text": self.system, **marker}]}]
        for role, text, calls in self.messages:
            if role == "tool":
                items.append({"type": "function_call_output", "call_id": calls, "output": text})
                continue
            items += [{"role": role, "content": text}] if text else []
            items += [
                {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(args)}
                for id, name, args in calls
            ]
        options = {} if self.marked else {"prompt_cache_options": {"mode": "explicit"}}
        return {"model": self.model, "tools": [{"type": "function", **t} for t in self.tools], "input": items} | options

    def _openai_chat(self):
        messages = [{"role": "system", "content": self.system}]
        for role, text, calls in self.messages:
            messages.append({"role": role, "content": text or None})
            if role == "tool":
                messages[-1]["tool_call_id"] = calls
            elif calls:
                messages[-1]["tool_calls"] = [
                    {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
                    for id, name, args in calls
                ]
        tools = [{"type": "function", "function": tool} for tool in self.tools]
        return {"model": self.model, "tools": tools, "messages": messages}

    def _gemini(self):
        contents, names = [], {}
        for role, text, calls in self.messages:
            parts = [{"text": text}] if text else []
            if role == "tool":
                parts = [{"functionResponse": {"name": names[calls], "response": {"output": text}}}]
            else:
                names |= {id: name for id, name, _ in calls}
                parts += [{"functionCall": {"name": name, "args": args}} for _, name, args in calls]
            contents.append({"role": "model" if role == "assistant" else "user", "parts": parts})
        return {
            "model": self.model,
            "tools": [{"functionDeclarations": self.tools}],
            "systemInstruction": {"parts": [{"text": self.system}]},
            "contents": contents,
        }


def loop(api, trace=SAMPLE, steps=7):
    """The requests of a recorded run, with one call a step and a prefix that every model caches."""
    run, messages, prompts = json.loads(trace.read_text(encoding="utf-8")), [], []
    tools = [{"description": "", **tool.get("function", tool)} for tool in run.get("tools") or ()] + SPARE_TOOLS
    for number, message in enumerate(run["messages"]):
        role, text = message["role"], (message.get("content") or "").strip()
        if role == "assistant":
            if len(prompts) == steps:
                break
            if not messages:
                messages.append(("user", "Begin.", []))
            system = f"{run.get('system') or ''}\n{POLICY}"
            prompts.append(Prompt(api, system, list(tools), list(messages), MODELS[api][0]))
            functions = [call["function"] for call in message.get("tool_calls") or ()][:1]
            calls = [(f"call_{number}", f["name"], json.loads(f["arguments"])) for f in functions]
            messages.append((role, text or ("" if calls else "Well."), calls))
        elif role != "tool":
            messages.append(("user", text or "Go on.", []))
        elif messages[-1][0] == "assistant":
            messages.append(("tool", text or "(empty)", messages[-1][2][0][0]))
    return prompts


def chat(api, *texts, system=POLICY):
    """The requests of a conversation in which the user and the model say these things in turn."""
    messages = [("assistant" if n % 2 else "user", text, []) for n, text in enumerate(texts)]
    return [Prompt(api, system, SPARE_TOOLS, messages[:end], MODELS[api][0]) for end in range(1, len(texts) + 1, 2)]


def write_log(path, prompts, form="pairs", emulator=None):
    """Send the requests to the emulator, and log them as bare bodies, as pairs, or through `watch`."""
    if form == "bodies":
        return write_lines(path, [prompt.body() for prompt in prompts])
    emulator = emulator or Emulator(strict=False)  # The traces' tools go as they are to APIs they were not made for.
    client = httpx2.Client(transport=emulator.transport, base_url="http://emulator.invalid")
    if form == "hashes":
        watch(client, path)
    for prompt in prompts:
        emulator.advance(prompt.pause)
        if prompt.forgotten:
            emulator.drop_caches()
        response = client.post(prompt.path, json=prompt.body())
        assert response.is_success, response.text
    if form == "pairs":
        sent = emulator.exchanges[-len(prompts) :]
        write_lines(path, [{"time": e.time, "path": e.path, "request": e.body, "response": e.response} for e in sent])
    return path


def write_lines(path, items):
    path.write_text("".join(json.dumps(item) + "\n" for item in items), encoding="utf-8")
    return path


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def explain(*arguments):
    result = run("explain", "--json", *arguments)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def places(report):
    return [(found["request"], found["cause"], found["section"], found["index"]) for found in report["breaks"]]


def verdicts(report):
    return [request["verdict"] for request in report["requests"]]
