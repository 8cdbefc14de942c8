"""Tools that the provider runs itself, whose call and result may stand in different replies.

The API refuses a result without its call, and anything but tool results after a call that has no result yet.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from warmprefix import Message
from warmprefix.toolkit import Memo

from ._blocks import CONTAINER, SERVER_CALLS, Json
from ._mending import Part


@dataclass
class Running:
    """The server calls that the next request resumes."""

    ids: set[str] = field(default_factory=set)
    container: str | None = None
    """Where their code runs, which that request has to name."""


class ServerTools:
    """Follows the server calls in the replies of one model. Any other model's are never sent."""

    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._involved = Memo[Message, bool](self._is_involved)

    def _is_involved(self, _: int, message: Message) -> bool:
        if message.origin != self._origin:
            return False
        for part in message.parts:
            fields = _fields(part)
            if fields and (_call_id(fields) or _answered_id(fields) or _caller_id(fields)):
                return True
        return False

    def running(self, history: Sequence[Message]) -> Running:
        """The calls without a result that only tool results, and replies that carry on with them, have followed."""
        running = Running()
        answered: set[str] = set()
        for message in reversed(history):
            if message.role == "user":
                if len(message.tool_results) < len(message.parts):
                    break
                continue
            if message.origin != self._origin:
                break
            calls = set(_ids(message, _call_id))
            results = set(_ids(message, _answered_id))
            callers = set(_ids(message, _caller_id))
            answered |= results
            running.ids |= calls - answered
            running.container = running.container or next(_ids(message, _container_id), None)
            if results | callers <= calls:
                break  # This reply carries on with no earlier call.
        return running if running.ids else Running()

    def paired(self, history: Sequence[Message], running: Running) -> Sequence[Message]:
        """The history without results that lost their call to a compaction, and calls that were given up.

        It is the same object when there are none.
        """
        involved = self._involved(history)
        if not any(involved):
            return history
        positions = [position for position, flag in enumerate(involved) if flag]
        calls = {id for position in positions for id in _ids(history[position], _call_id)}
        results = {id for position in positions for id in _ids(history[position], _answered_id)}
        whole = calls & (results | running.ids)

        mended = list(history)
        for position in positions:
            mended[position] = history[position].with_parts(_only(whole, history[position].parts))
        changed = any(mended[position] is not history[position] for position in positions)
        return mended if changed else history


def leaves_server_tool_running(reply: list[Json]) -> bool:
    """Whether a reply's blocks make a server call, or carry on with one, and do not hold its result."""
    calls = {_call_id(block) or _caller_id(block) for block in reply}
    return bool(calls - {None, *map(_answered_id, reply)})


def _only(whole: set[str], parts: Sequence[Part]) -> Iterator[Part]:
    """The parts, without the server calls that are not in `whole` and without any mention of those."""
    for part in parts:
        fields = _fields(part)
        own_id = _call_id(fields) or _answered_id(fields)
        if own_id and own_id not in whole:
            continue
        caller = _caller_id(fields)
        if not caller or caller in whole:
            yield part
            continue
        fields = {key: value for key, value in fields.items() if key != "caller"}
        yield part.model_copy(update={"data" if part.type == "opaque" else "native": fields})


def _ids(message: Message, id_of: Callable[[Json], str | None]) -> Iterator[str]:
    return filter(None, map(id_of, map(_fields, message.parts)))


def _fields(part: Part) -> Json:
    """What a part holds in the API's own words."""
    if part.type == "opaque":
        return part.data
    if part.type == "tool_call":
        return part.native or {}
    return {}


def _call_id(block: Json) -> str | None:
    return block.get("id") if block.get("type") in SERVER_CALLS else None


def _answered_id(block: Json) -> str | None:
    return block.get("tool_use_id")


def _caller_id(block: Json) -> str | None:
    """The server call whose code made this call."""
    caller = block.get("caller")
    return caller.get("tool_id") if isinstance(caller, dict) else None


def _container_id(block: Json) -> str | None:
    return block["id"] if block.get("type") == CONTAINER else None
