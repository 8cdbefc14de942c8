"""How much of a prompt to cache. The format places the markers and keys."""

import hashlib
from functools import partial

from pydantic_core import to_json

from warmprefix import PromptCacheHint
from warmprefix.toolkit import Segment, System, Twin, digest

from ._prompt import GivenPrompt
from ._reuse import Prefixes, worth_writing
from ._target import Json

_PATIENCE = 4
_PATIENCE_IN_MID_CONVERSATION = 2
_NO_SYSTEM = System({}, [])


class Caching:
    """One request's plan. Making it counts as having sent the prompt."""

    def __init__(self, prompt: GivenPrompt) -> None:
        self._prompt = prompt
        self._format = prompt.target.format
        self._lifetime = self._format.lifetime(PromptCacheHint())
        self._prefixes = Prefixes(self._lifetime)
        self._has_own_markers = prompt.tail_has_markers or prompt.head_has_markers

        owner, length = prompt.target.owner, len(prompt.history)
        tools_hash = digest(owner, prompt.tools.hash)
        self._last_reply = next(prompt.history.replies(), range(0))
        # New conversations bring new prompts. One that changes in mid-conversation is likely to change again.
        patience = min(self._patience(), _PATIENCE_IN_MID_CONVERSATION) if self._last_reply else self._patience()
        self._writes_tools = worth_writing(digest(owner, "tools"), self._prefixes.was_sent(tools_hash), patience)
        self._writes_head = worth_writing(digest(owner, "head"), self._prefixes.was_sent(prompt.head_hash), patience)
        self._previous_end = self._find_previous_end()
        self._current_end = self._find_current_end() if self._writes_head else 0
        self._prefixes.add([tools_hash, prompt.head_hash, prompt.hash(length), ~prompt.hash(length - 1)])

    def _patience(self) -> int:
        if not self._has_own_markers:
            return _PATIENCE
        if self._prompt.tools.items and not self._prompt.tail_has_markers:
            return 1  # An agent's next step is very likely to come.
        return 0  # What the caller has left unmarked may well be what never repeats.

    def _find_previous_end(self) -> int:
        prompt = self._prompt
        ends = [self._last_reply.start, prompt.link.pin.length if prompt.link else 0]
        return next((end for end in ends if end and self._prefixes.was_sent(prompt.hash(end))), 0)

    def _find_current_end(self) -> int:
        prompt, length = self._prompt, len(self._prompt.history)
        # Examples or a document, and each time another question. The complement keeps these apart from whole prompts.
        is_new_question = length > 1 and self._prefixes.was_sent(~prompt.hash(length - 1))
        came_back = bool(self._previous_end) or self._prefixes.was_sent(prompt.hash(length))
        if is_new_question and not came_back:
            return length - 1
        return length if worth_writing(prompt.head_hash, came_back, self._patience()) else 0

    def mark(self, body: Json, refused: frozenset[str]) -> Json:
        """`body` is the prompt's."""
        prompt, api = self._prompt, self._prompt.target.format
        hint = PromptCacheHint(
            stable_prefix_key=self._routing_key(),
            previous_end=prompt.wire_end(self._previous_end),
            current_end=prompt.wire_end(self._current_end),
            refused=refused,
        )
        if self._writes_head:
            return api.mark(body, hint)

        # The format takes the system text for stable, so it is shown none.
        bare = api.join(body, _NO_SYSTEM, [])
        marked = api.mark(bare, PromptCacheHint(stable_prefix_key=hint.stable_prefix_key, refused=refused))
        if prompt.tools.items and (self._has_own_markers or not self._writes_tools):
            marked = api.with_tools(marked, prompt.tools.items)
        return body | {name: value for name, value in marked.items() if name != api.history_field}

    def _routing_key(self) -> str:
        """A new key loses the whole cache. So it covers only the first tool, without which all is lost anyway."""
        first_tool = self._prompt.tools.items[0] if self._prompt.tools.items else {}
        name = self._format.tool_name(first_tool)
        return hashlib.sha256(to_json([self._format.model, name])).hexdigest()[:32]

    def twin(self, marked: Json) -> Twin | None:
        """The request's place among those that would write the same prefix. None if it writes nothing of note."""
        if not self._writes_head:
            return None
        prompt, api = self._prompt, self._prompt.target.format
        system, messages = api.split(marked)
        ends = (self._current_end, self._previous_end)
        cached_end = next((end for end in ends if end and self._prefixes.is_cached(prompt.hash(end))), 0)
        start, stop = (max(prompt.wire_end(end) - len(system.items), 0) for end in (cached_end, self._current_end))
        twin_of = partial(Twin, prompt.target.owner, api.profile)
        if not cached_end:
            return twin_of(self._segments(api.join(marked, system, messages[:stop])), self._lifetime)

        # One segment stands for all that is cached, so a long history is not cut again on each request.
        cached = Segment("messages", 0, prompt.hash(cached_end), 0, None, None)
        added = self._segments(api.join(api.with_tools(marked, []), _NO_SYSTEM, messages[start:stop]))
        return twin_of([cached, *added], self._lifetime, warm_segments=1)

    def _segments(self, body: Json) -> list[Segment]:
        segments = self._format.segments(body)
        # Where writes are billed, entries exist only at markers, and OpenAI puts one of its own at the end.
        bills_writes = (self._format.profile.lifetime(self._lifetime).write_price or 1) > 1
        if segments and bills_writes and self._current_end:
            segments[-1] = segments[-1]._replace(marker=True)
        return segments

    def written(self) -> None:
        """Say that the server has taken the marked body."""
        if self._current_end:
            self._prefixes.add([self._prompt.hash(self._current_end)], cached=True)
