"""Logs in other programs' formats. Those with content are made from exchanges with the emulator."""

import base64
import json
from datetime import UTC, datetime

import httpx2

from warmprefix_testing import Emulator

START = 1_790_000_000
KEY = "test-credential-0123456789"


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def send(prompts, stream=False):
    """Each prompt with the emulator's record of it, and the text of the response."""
    emulator = Emulator()
    client = httpx2.Client(transport=emulator.transport, base_url="http://emulator.invalid")
    sent = []
    for prompt in prompts:
        emulator.advance(prompt.pause)
        if prompt.forgotten:
            emulator.drop_caches()
        response = client.post(prompt.path, json=prompt.body() | ({"stream": True} if stream else {}))
        assert response.is_success, response.text
        sent.append((prompt, emulator.exchanges[-1], response.text))
    return sent


def litellm(sent, redacted=False):
    payloads = []
    for number, (prompt, exchange, _) in enumerate(sent):
        parameters = prompt.body()
        messages = parameters.pop("input" if prompt.api == "openai" else "messages")
        if prompt.api == "anthropic":
            messages = [{"role": "system", "content": parameters.pop("system")}, *messages]
        usage = {
            "prompt_tokens": exchange.input_tokens,
            "completion_tokens": exchange.output_tokens,
            "prompt_tokens_details": {
                "cached_tokens": exchange.cached_tokens,
                "cache_creation_tokens": exchange.written_tokens,
            },
        }
        call_types = {"anthropic": "anthropic_messages", "openai": "aresponses", "openai-chat": "acompletion"}
        payloads.append(
            {
                "litellm_call_id": f"call-{number}",
                "call_type": call_types[prompt.api],
                "status": "success",
                "cache_hit": None,
                "startTime": exchange.time,
                "model": parameters.pop("model"),
                "messages": [{"role": "user", "content": "redacted-by-litellm"}] if redacted else messages,
                "model_parameters": parameters,
                "response": {"usage": usage},
            }
        )
    return payloads


def har_entry(time, url, body, text, status=200, method="POST", encoded=False):
    content = {"text": text}
    if encoded:
        content = {"text": base64.b64encode(text.encode()).decode(), "encoding": "base64"}
    request = {"method": method, "url": url, "headers": [{"name": "Authorization", "value": f"Bearer {KEY}"}]}
    if body is not None:
        request["postData"] = {"text": json.dumps(body)}
    return {
        "startedDateTime": iso(time),
        "time": 40,
        "request": request,
        "response": {"status": status, "content": content},
    }


def har(sent):
    entries = []
    for number, (prompt, exchange, text) in enumerate(sent):
        url = f"https://api.invalid{prompt.path}?key=query-{KEY}"
        entries.append(har_entry(exchange.time, url, prompt.body(), text, encoded=number % 2))
    return [{"log": {"version": "1.2", "entries": entries}}]


def export(attributes, time=START, library="pydantic-ai", **fields):
    """One span, as a line of OTLP JSON."""
    pairs = []
    for key, value in attributes.items():
        if isinstance(value, int):
            pairs.append({"key": key, "value": {"intValue": str(value)}})
        else:
            text = value if isinstance(value, str) else json.dumps(value)
            pairs.append({"key": key, "value": {"stringValue": text}})
    span = {"spanId": f"{time}", "startTimeUnixNano": str(int(time * 1e9)), "attributes": pairs, **fields}
    return {"resourceSpans": [{"scopeSpans": [{"scope": {"name": library}, "spans": [span]}]}]}


def span_attributes(prompt, exchange, redacted=False):
    messages = []
    for role, text, calls in prompt.messages:
        if role == "tool":
            parts = [{"type": "tool_call_response", "id": calls, "response": text}]
        else:
            parts = [{"type": "text", "content": text}] if text else []
            parts += [{"type": "tool_call", "id": id, "name": name, "arguments": args} for id, name, args in calls]
        if redacted:
            parts = [{"type": part["type"]} for part in parts]
        messages.append({"role": role, "parts": parts})
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.conversation.id": "one",
        "gen_ai.request.model": prompt.model,
        "gen_ai.tool.definitions": prompt.tools,
        "gen_ai.system_instructions": None if redacted else [{"type": "text", "content": prompt.system}],
        "gen_ai.input.messages": messages,
        "gen_ai.usage.input_tokens": exchange.input_tokens,
        "gen_ai.usage.output_tokens": exchange.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": exchange.cached_tokens,
        "gen_ai.usage.cache_creation.input_tokens": exchange.written_tokens,
    }
    return {key: value for key, value in attributes.items() if value}


def otel(sent, redacted=False):
    return [export(span_attributes(prompt, exchange, redacted), exchange.time) for prompt, exchange, _ in sent]


def claude_turn(id, at, read, written, model="claude-opus-5-5", lifetime="1h", **fields):
    """A question, and a reply of two blocks, of which the second has the whole output: 50 tokens."""
    line = {"sessionId": "s", "parentUuid": None, "isSidechain": False, **fields}
    lines = [line | {"type": "user", "uuid": f"{id}-u", "timestamp": iso(START + at), "message": {"content": "Hi"}}]
    for block, output in enumerate((1, 50)):
        usage = {
            "input_tokens": 4,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "cache_creation": {f"ephemeral_{lifetime}_input_tokens": written},
            "output_tokens": output,
        }
        reply = {"type": "assistant", "uuid": f"{id}-{block}", "parentUuid": lines[-1]["uuid"]}
        reply |= {"timestamp": iso(START + at + 3 + block), "message": {"id": id, "model": model, "usage": usage}}
        lines.append(line | reply)
    return lines


def claude_code():
    """Two hits, of which one follows 20 minutes; an expiry; and a miss after no pause."""
    return [
        {"type": "summary", "summary": "A title", "leafUuid": "x"},
        *claude_turn("a", 0, 0, 9000),
        *claude_turn("b", 10, 9000, 500),
        {"type": "of-a-later-version"},
        *claude_turn("c", 1210, 9500, 500),
        *claude_turn("d", 6000, 0, 10_500),
        *claude_turn("e", 6010, 2000, 9000),
    ]


class Rollout:
    """Codex's lines. `records` is for the versions that give each request in two types of line."""

    def __init__(self, id="r", at=0, records=True, **meta):
        self.lines = []
        self._records = records
        self._total = {"input_tokens": 0, "cached_input_tokens": 0, "output_tokens": 0}
        self.add(at, "session_meta", {"id": id, **meta})

    def add(self, at, type, payload):
        self.lines.append({"timestamp": iso(START + at), "type": type, "payload": payload})

    def turn(self, at, input_tokens, read, model="gpt-5.6-sol", effort="low"):
        usage = {"input_tokens": input_tokens, "cached_input_tokens": read, "output_tokens": 30}
        self._total = {name: count + usage[name] for name, count in self._total.items()}
        self.add(at, "turn_context", {"turn_id": f"turn-{at}", "model": model, "effort": effort})
        self.add(at, "event_msg", {"type": "token_count", "info": None})
        if self._records:
            self.add(at + 4, "token_usage_record", {"usage": usage, "thread_token_usage": self._total})
        info = {"total_token_usage": self._total, "last_token_usage": usage}
        for delay in (5, 6):
            self.add(at + delay, "event_msg", {"type": "token_count", "info": info})
        return self


def codex(records=True):
    """A hit after 10 minutes, an expiry, and a miss after no pause."""
    rollout = Rollout(records=records).turn(0, 8000, 0).turn(600, 9000, 8000)
    return rollout.turn(90_000, 9500, 0).turn(90_020, 9900, 0).lines
