"""What the emulated APIs share: the providers' memory, and the steps that every request goes through."""

import json
import string
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import ClassVar, NamedTuple

from . import schemas
from .overflow import Overflow
from .prompt import BYTES_PER_TOKEN, Block, Prompt, count_tokens
from .records import Exchange, GeminiCache, Json, Turn
from .refusal import Refusal
from .servers import UNKNOWN, Server
from .store import CacheUse, PrefixStore
from .streams import SERVER_SENT_EVENTS

DEFAULT_TEXT = "OK."
ID_ALPHABET = string.ascii_letters + string.digits
ID_LENGTH = 24


@dataclass(frozen=True)
class Settings:
    """The emulator's settings when a request arrived."""

    strict: bool
    context_window: int | None
    report_cache: bool
    check_signatures: bool


class EarlierRequest(NamedTuple):
    """Kept for later requests that refer to it by its response id."""

    model: str
    blocks: list[Block]
    cache_key: str | None = None
    items: list[Json] | None = None

    @property
    def tokens(self) -> int:
        return self.blocks[-1].end.tokens


@dataclass
class Memory:
    """All that the providers remember between requests."""

    store: PrefixStore = field(default_factory=PrefixStore)
    gemini_caches: dict[str, GeminiCache] = field(default_factory=dict)
    requests: dict[tuple[str, str], EarlierRequest] = field(default_factory=dict)
    """By credential and response id."""
    threads: dict[tuple[str, str], Json] = field(default_factory=dict)
    """Anthropic's message threads, each as a whole request, by credential and the id of its last reply."""
    continued_threads: set[tuple[str, str]] = field(default_factory=set)
    calls_with_reasoning: set[tuple[bytes, str]] = field(default_factory=set)
    """DeepSeek's calls that came with reasoning, by prompt hash and call id."""
    reasoning_owners: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The credentials that each piece of OpenAI's encrypted reasoning was issued to."""

    def live_gemini_caches(self, now: float) -> list[GeminiCache]:
        """Ends those that have expired, and gives the rest."""
        for cache in self.gemini_caches.values():
            if cache.ended is None and cache.expires <= now:
                cache.ended = cache.expires
        return [cache for cache in self.gemini_caches.values() if cache.ended is None]


class Context(NamedTuple):
    """All that a handler is given."""

    exchange: Exchange
    credential: str
    serial: int
    settings: Settings
    memory: Memory


class ToolUse(NamedTuple):
    """A tool call in a reply."""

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


class Handler:
    """One request: `accept` refuses it or counts its tokens, `take` gives it a turn, `reply` spells that out."""

    name: ClassVar[str]
    call_prefix: ClassVar[str] = "call_"
    unknown_field: ClassVar[str]
    stream_type: ClassVar[str] = SERVER_SENT_EVENTS

    def __init__(self, context: Context) -> None:
        self.exchange = context.exchange
        self.credential = context.credential
        self.serial = context.serial
        self.settings = context.settings
        self.memory = context.memory
        self.body: Json = self.exchange.body or {}
        self.prompt = Prompt()
        self.cache_use = CacheUse()

        # What the request asks for. Each API's constructor reads these from its own fields.
        self.server: Server = UNKNOWN
        self.streams = bool(self.body.get("stream"))
        self.generates = True  # False for prewarming and cache management, which take no scripted turn.
        self.output_limit: int | None = None
        self.output_schema: Json | None = None
        self.forbids_calls = False

        self.turn = Turn()
        self.calls: list[ToolUse] = []
        self.filled_window = False

    @staticmethod
    def error(refusal: Refusal) -> Json:
        """The API's error body."""
        raise NotImplementedError

    @staticmethod
    def error_headers(refusal: Refusal) -> dict[str, str]:
        return {}

    def read(self) -> None:
        """Lay the request out in `prompt`, and refuse what every emulator refuses."""
        raise NotImplementedError

    def check_strictly(self) -> None:
        """Refuse what only a strict emulator refuses."""
        raise NotImplementedError

    def use_cache(self) -> CacheUse:
        raise NotImplementedError

    def reply(self) -> Json:
        raise NotImplementedError

    def events(self, reply: Json) -> Iterator[str]:
        """The reply as server-sent events."""
        raise NotImplementedError

    def stream(self, reply: Json) -> Iterator[bytes]:
        """The reply's events as they go over the wire."""
        return map(str.encode, self.events(reply))

    def error_events(self, refusal: Refusal) -> list[str]:
        """The stream that carries this refusal, or nothing if it comes as an HTTP error."""
        return []

    def accept(self) -> None:
        """Raise `Refusal`, having touched no cache, or fill in the exchange's input counts."""
        self.read()
        if self.settings.strict:
            self.check_strictly()
        self._check_window()
        self.cache_use = self.use_cache()
        self.exchange.input_tokens = self.prompt.end.tokens
        self.exchange.cached_tokens = self.cache_use.read
        self.exchange.written_by_ttl = self.cache_use.written_by_ttl
        self.exchange.new_tokens = self.memory.store.count_new_tokens(self.scope, self.prompt)

    def _check_window(self) -> None:
        window = self.settings.context_window
        if window is None:
            return
        reserved = self.output_limit if self.server.reserves_output else 0
        size = Overflow(self.prompt.end.tokens, reserved or 0, window)
        if size.total > window:
            raise self.server.overflow(size)

    def default_turn(self) -> Turn:
        """The reply when a test gives none."""
        if self.settings.strict and self.output_schema is not None:
            return Turn(json.dumps(schemas.example(self.output_schema)))
        return Turn(DEFAULT_TEXT)

    def take(self, turn: Turn) -> None:
        """Make `turn` this request's reply, as far as the request and the window allow."""
        if self.settings.strict and self.forbids_calls and turn.tool_calls:
            turn = replace(turn, tool_calls=(), text=turn.text or self.default_turn().text)
        self.turn = turn
        for index, (name, arguments, *given_id) in enumerate(turn.tool_calls):
            if not isinstance(arguments, str):
                arguments = json.dumps(arguments, ensure_ascii=False)
            call_id = given_id[0] if given_id else self.new_call_id(index)
            self.calls.append(ToolUse(call_id, name, arguments))

        self.exchange.output_tokens = self._count_output()
        window = self.settings.context_window
        if window is not None and self.server.stops_when_full:
            room = window - self.exchange.input_tokens
            if self.exchange.output_tokens > room:
                self._cut_to(room)
                self.exchange.output_tokens = room

    def _count_output(self) -> int:
        calls = sum(count_tokens(call.name + call.arguments) for call in self.calls)
        return self.thinking_tokens + count_tokens(self.turn.text) + calls

    def _cut_to(self, tokens: int) -> None:
        room = tokens * BYTES_PER_TOKEN

        def fit(text: str) -> str:
            nonlocal room
            kept = text[:room]
            room -= len(kept)
            return kept

        thinking = self.turn.thinking and fit(self.turn.thinking)
        self.turn = replace(self.turn, thinking=thinking, text=fit(self.turn.text), cut=True)
        self.calls = [call._replace(arguments=fit(call.arguments)) for call in self.calls if room]
        self.filled_window = True

    @property
    def scope(self) -> tuple[str, str, str]:
        """Requests share a cache only within this."""
        return self.name, self.credential, self.exchange.model

    @property
    def thinking_tokens(self) -> int:
        return count_tokens(self.turn.thinking or "")

    def new_id(self, prefix: str, index: int = 0) -> str:
        """An id that is the same from run to run. A strict emulator's looks random, as a real one does."""
        if self.settings.strict:
            noise = blake2b(f"{self.serial} {index}".encode(), digest_size=ID_LENGTH).digest()
            return prefix + "".join(ID_ALPHABET[byte % len(ID_ALPHABET)] for byte in noise)
        # Not digits alone: some clients take "call_1" for a position and replace it.
        return f"{prefix}emu{self.serial:06}{index:03}"

    def new_call_id(self, index: int) -> str:
        return self.new_id(self.call_prefix, index)
