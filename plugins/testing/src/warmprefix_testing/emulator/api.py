"""What the emulated APIs share: state, refusals, replies and signatures."""

import base64
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, ClassVar, NamedTuple

from .prefix import Point, PrefixStore, Prompt, estimate
from .records import Exchange, GeminiCache, Json, Turn

DIGEST_BYTES = 9


class Refusal(Exception):
    """An error response. `param` and `code` appear in OpenAI's error shape only."""

    def __init__(self, message: str, status: int = 400, *, param: str | None = None, code: str | None = None):
        super().__init__(message)
        self.message, self.status, self.param, self.code = message, status, param, code


class Answered(NamedTuple):
    """An earlier request, kept for those that refer to it by its response id."""

    model: str
    blocks: list[tuple[str, Point]]
    cache_key: str | None = None
    items: list[Json] | None = None


@dataclass
class State:
    """All that the providers remember between requests."""

    report_cache: bool
    check_signatures: bool
    store: PrefixStore = field(default_factory=PrefixStore)
    caches: dict[str, GeminiCache] = field(default_factory=dict)
    answered: dict[tuple[str, str], Answered] = field(default_factory=dict)
    reasoned: set[tuple[bytes, str]] = field(default_factory=set)

    def live_caches(self, now: float) -> list[GeminiCache]:
        for cache in self.caches.values():
            if cache.ended is None and cache.expires <= now:
                cache.ended = cache.expires
        return [cache for cache in self.caches.values() if cache.ended is None]


class Call(NamedTuple):
    id: str
    name: str
    arguments: str

    @property
    def parsed(self) -> Json:
        """The arguments for an API that can only carry an object."""
        try:
            value = json.loads(self.arguments)
        except ValueError:
            return {}
        return value if isinstance(value, dict) else {}


class Api:
    """One request. `accept` refuses it or does its cache accounting; `reply` and `events` answer it."""

    name: ClassVar[str]
    call_prefix: ClassVar[str] = "call_"
    unknown_field: ClassVar[str]

    def __init__(self, state: State, exchange: Exchange, credential: str, serial: int) -> None:
        self.state, self.exchange, self.credential, self.serial = state, exchange, credential, serial
        self.body: Json = exchange.body or {}
        self.prompt = Prompt()
        self.streams = bool(self.body.get("stream"))
        self.generates = True  # False for prewarming and cache management, which take no scripted turn.
        self.turn = Turn()
        self.calls: list[Call] = []

    @staticmethod
    def error(refusal: Refusal) -> Json:
        raise NotImplementedError

    def accept(self) -> None:
        raise NotImplementedError

    def reply(self) -> Json:
        raise NotImplementedError

    def events(self, reply: Json) -> Iterator[str]:
        raise NotImplementedError

    @property
    def scope(self) -> tuple[str, str, str]:
        return self.name, self.credential, self.exchange.model

    @property
    def thinking_tokens(self) -> int:
        return estimate(self.turn.thinking or "")

    def new_id(self, prefix: str, index: int = 0) -> str:
        # Not digits alone: some clients take "call_1" for a position and replace it.
        return f"{prefix}emu{self.serial:06}{index:03}"

    def bill(self, read: int, written: dict[int, int] | None = None) -> None:
        self.exchange.input_tokens = self.prompt.end.tokens
        self.exchange.cached_tokens = read
        self.exchange.written_by_ttl = written or {}
        self.exchange.new_tokens = self.state.store.novelty(self.scope, self.prompt)

    def take(self, turn: Turn) -> None:
        self.turn = turn
        for index, (name, arguments, *given) in enumerate(turn.tool_calls):
            text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
            self.calls.append(Call(given[0] if given else self.new_id(self.call_prefix, index), name, text))
        said = [turn.text, *(call.name + call.arguments for call in self.calls)]
        self.exchange.output_tokens = self.thinking_tokens + sum(map(estimate, said))


class Pairing:
    """Matches tool results to tool calls. Each argument is the API's message, with `{}` for the id."""

    def __init__(self, *, repeated: str, unanswered: str, unasked: str) -> None:
        self._repeated, self._unanswered, self._unasked = repeated, unanswered, unasked
        self._seen: set[str] = set()
        self._open: set[str] = set()

    def call(self, call_id: str) -> None:
        if call_id in self._seen:
            raise Refusal(self._repeated.format(call_id))
        self._seen.add(call_id)
        self._open.add(call_id)

    def result(self, call_id: str) -> None:
        if call_id not in self._open:
            raise Refusal(self._unasked.format(call_id))
        self._open.remove(call_id)

    def settle(self) -> None:
        if self._open:
            raise Refusal(self._unanswered.format(", ".join(sorted(self._open))))


def unique(names: Iterable[str], message: str) -> set[str]:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise Refusal(message.format(name))
        seen.add(name)
    return seen


def as_blocks(content: Any) -> list[Json]:
    """A string is shorthand for one text block."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content or ())


def digest(fact: object) -> bytes:
    return blake2b(repr(fact).encode(), digest_size=DIGEST_BYTES).digest()


def sign(*facts: object) -> str:
    """A signature that carries a digest of each fact, so that any emulator can check it later."""
    data = b"".join(map(digest, facts))
    return base64.b64encode(digest(data) + data).decode()


def signed(signature: str | None) -> list[bytes]:
    """The digests in a signature; none if it was altered or made elsewhere."""
    try:
        raw = base64.urlsafe_b64decode(signature or "")
    except ValueError:
        return []
    seal, data = raw[:DIGEST_BYTES], raw[DIGEST_BYTES:]
    if seal != digest(data):
        return []
    return [data[start : start + DIGEST_BYTES] for start in range(0, len(data), DIGEST_BYTES)]


def split(text: str) -> list[str]:
    """Up to three chunks for a stream."""
    size = -(-len(text) // 3) or 1
    return [text[start : start + size] for start in range(0, len(text), size)]


def sse(data: Json) -> str:
    """One server-sent event, named after its type if it has one."""
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data, separators=(',', ':'))}\n\n"
