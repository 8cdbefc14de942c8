"""What a managed cache holds of a request, what goes beside it, and whether it is the cheaper way."""

import hashlib
import json
from dataclasses import dataclass

from warmprefix import Request
from warmprefix.toolkit import BYTES_PER_TOKEN

from ._manager import Outcomes
from ._wire import Json, user_turn

_CACHED_FIELDS = ("systemInstruction", "tools", "toolConfig")
_IMPLICIT_TRUST = 0.98  # The chance of an implicit hit that `auto` assumes until it has seen some tries.


@dataclass(frozen=True)
class Split:
    """A body in two parts."""

    content: Json
    """The fields of the cachedContent."""
    own_system: tuple[str, ...]
    """The system text that the cache does not hold: the stable text after a checkpoint, and the dynamic."""
    turns: list[Json]
    """The items of `contents` that the cache does not hold."""
    digest: str
    """A hash of `content` and the scope."""
    size: int
    """Of `content`, in bytes."""

    @property
    def estimated_tokens(self) -> int:
        """Only the server can count."""
        return self.size // BYTES_PER_TOKEN

    def reaches(self, tokens: int) -> bool:
        return self.estimated_tokens >= tokens

    def beats_implicit(self, outcomes: Outcomes) -> bool:
        """A cache saves on the prefix for certain. Implicit caching saves on the history too, when it hits."""
        if self.own_system:
            return False  # It could only go as user text, and no saving is worth rules that lose their authority.
        chance = (outcomes.hits + _IMPLICIT_TRUST) / (outcomes.tries + 1)
        room = self.size * (1 - chance) / chance
        for turn in self.turns[:-1]:
            room -= len(json.dumps(turn, ensure_ascii=False))
            if room < 0:
                return False
        return True

    def beside(self, name: str, body: Json) -> Json:
        """The body that names the cache, and leaves out what it holds."""
        fields = {field: value for field, value in body.items() if field not in _CACHED_FIELDS}
        # Beside a cache there can be no system instruction, so the rest of that becomes user text.
        system = [user_turn({"text": text}) for text in self.own_system]
        return fields | {"cachedContent": name, "contents": system + self.turns}


def split_at_checkpoint(body: Json, request: Request, scope: str) -> Split:
    """The cache holds only what tenants share."""
    hint = request.prompt_cache
    return _split_at(body, request, scope, 1 if hint.shared_system_prompt else 0, hint.shared_end)


def split_after_prefix(body: Json, request: Request, scope: str) -> Split:
    """The cache holds all that is stable."""
    return _split_at(body, request, scope, request.stable_parts, request.prompt_cache.stable_end)


def _split_at(body: Json, request: Request, scope: str, system_end: int, end: int) -> Split:
    cached_system = request.system_parts[:system_end]
    content: Json = {name: body[name] for name in ("tools", "toolConfig") if name in body}
    if cached_system:
        content["systemInstruction"] = {"parts": [{"text": text} for text in cached_system]}
    if end:
        content["contents"] = body["contents"][:end]
    encoded = json.dumps([scope, content], ensure_ascii=False).encode()
    return Split(
        content=content,
        own_system=request.system_parts[system_end:],
        turns=body["contents"][end:],
        digest=hashlib.sha256(encoded).hexdigest(),
        size=len(encoded),
    )
