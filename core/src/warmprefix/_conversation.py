"""The Conversation: what a user holds. The work is done by the flows of `_runtime`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from os import PathLike
from typing import Any, Generic, Self, get_args, overload

from typing_extensions import TypeForm, TypeVar

from ._config import Config
from ._contracts import Reply
from ._errors import ConversationError, StorageError
from ._events import Event, RequestKind
from ._layers import Layer, Mode
from ._messages import Message, NoteReason, ToolCall, ToolResult, detached
from ._output import output_of
from ._prompt import edits
from ._prompt.compaction import SUMMARY_PROMPT
from ._prompt.input import Input, input_parts
from ._runtime import changes, compacting, flow, opening, policies
from ._runtime.effects import Flow, Result, run
from ._runtime.journalling import aopen_journal, open_journal
from ._runtime.prepare import Intent
from ._runtime.session import Session
from ._runtime.streaming import StreamSource
from ._runtime.tool_runner import run_tool
from ._state.journal import Journal
from ._state.records import Queued, StateChange
from ._state.storage import decode
from ._streams import AsyncStream, Stream, open_async_stream, open_stream
from ._text import mend
from ._tools import Tool, ToolLike
from ._usage import BYTES_PER_TOKEN, Usage

Options = Mapping[str, Any] | None
Own = TypeVar("Own", default=Any)
"""The conversation's output type."""
Wanted = TypeVar("Wanted")
"""One call's output type."""
_NO_TYPE: Any = None  # With `| None` in the annotation, checkers would misread an output of `int | None`.


class Conversation(Generic[Own]):
    """An append-only exchange with one model. A call that fails or is abandoned changes only its usage.

    One `send`, stream or compaction runs at a time, and a second raises. `ask`, `preview` and `fork` are safe from
    many threads. `options` are the SDK's own arguments; `output` is any type that pydantic validates.
    """

    def __init__(
        self,
        model: str,
        *,
        layers: Iterable[Layer] | None = None,
        tools: Iterable[ToolLike] | None = None,
        mode: Mode | None = None,
        client: Any = None,
        options: Options = None,
        config: Config | str | PathLike[str] | None = None,
        plugins: Iterable[object] | None = None,
        state: Any = None,
        output: TypeForm[Own] = _NO_TYPE,
        history: Iterable[Message | Mapping[str, Any]] = (),
        journal: Journal | str | PathLike[str] | None = None,
    ) -> None:
        """Begin a conversation with a "provider:model". No request is made.

        `tools` are functions, `Tool`s or any API's dicts. `config` may be a file's path, whose layers are then read
        again at each turn. `state` is handed to the layers. Every step is appended to `journal`, a path or a
        `toolkit.Journal`. If that has steps already, they are resumed: the arguments count as changes, and `history`
        is unused. If another conversation has it open, `ConflictError` is raised.

        In `history`, a dict's `name` goes before its text, and assistant messages in a row whose calls are answered
        together become one reply.
        """
        given = opening.Arguments(
            model=model,
            layers=layers,
            tools=tools,
            mode=mode,
            client=client,
            options=options,
            config=config,
            plugins=plugins,
            state=state,
            output=output,
            history=history,
        )
        self._session = opening.open_new(given) if journal is None else open_journal(given, journal)

    @classmethod
    async def aopen(
        cls,
        model: str,
        *,
        journal: Journal | str | PathLike[str] | None = None,
        output: TypeForm[Own] = _NO_TYPE,
        **arguments: Any,
    ) -> Self:
        """As `Conversation(...)`, with the same arguments, but it waits for the journal without blocking the loop."""
        given = opening.Arguments(model=model, output=output, **arguments)
        return cls._around(opening.open_new(given) if journal is None else await aopen_journal(given, journal))

    @classmethod
    def loads(
        cls,
        saved: str | bytes,
        *,
        layers: Iterable[Layer] | None = None,
        tools: Iterable[ToolLike] | None = None,
        client: Any = None,
        options: Options = None,
        config: Config | str | PathLike[str] | None = None,
        plugins: Iterable[object] | None = None,
        state: Any = None,
        output: TypeForm[Own] = _NO_TYPE,
    ) -> Self:
        """Restore what `dumps` gave. Only what you pass changes.

        `layers` and `tools` replace your own. `config` and `options` change the keys that they give. The texts and
        tools of a plugin that `plugins` lacks are kept until `rebuild`.
        """
        if isinstance(saved, bytes | bytearray | memoryview):
            saved = decode(bytes(saved), "The saved conversation")
        if not isinstance(saved, str) or not saved:
            raise StorageError("The text is not a saved conversation. Pass the string that dumps() returned.")
        given = opening.Arguments(
            layers=layers,
            tools=tools,
            client=client,
            options=options,
            config=config,
            plugins=plugins,
            state=state,
            output=output,
        )
        return cls._around(opening.open_text(given, saved))

    @classmethod
    def _around(cls, session: Session) -> Self:
        self = cls.__new__(cls)
        self._session = session
        return self

    def dumps(self) -> str:
        """Versioned JSON Lines, without events, functions or credentials. A later dump begins with this one."""
        return self._session.dumps()

    # What it holds.

    @property
    def id(self) -> str:
        """The `conversation` of its events. It survives saving, and a fork has its own."""
        return self._session.state.setup.id

    @property
    def model(self) -> str:
        """The present "provider:model"."""
        return self._session.state.setup.model

    @property
    def layers(self) -> tuple[Layer, ...]:
        """Every layer, those of plugins and the configuration included, in prompt order."""
        return self._session.resources.offers.layer_set.layers(self._session.state)

    @property
    def tools(self) -> tuple[Tool, ...]:
        """The tools on offer, those of plugins included, with their `annotations`."""
        return tuple(map(detached, self._session.resources.offers.tools.values()))

    @property
    def messages(self) -> tuple[Message, ...]:
        """The history, with its notes, and with whatever `add` has put behind it."""
        return tuple(self._session.detached(edits.messages_with_added(self._session.state)))

    @property
    def pending_calls(self) -> list[ToolCall]:
        """The last reply's calls that have no result yet."""
        return [detached(call) for call in edits.pending_calls(self._session.state)]

    @property
    def usage(self) -> Usage:
        """The total of every request, asks, pings and summaries included."""
        return self._session.state.usage

    @property
    def events(self) -> list[Event]:
        """What has happened since this object was made. Events are not saved."""
        return self._session.events

    # Requests.

    @overload
    def send(self, input: Input = None, *, options: Options = None, output: None = None) -> Reply[Own]: ...
    @overload
    def send(self, input: Input = None, *, options: Options = None, output: TypeForm[Wanted]) -> Reply[Wanted]: ...
    def send(self, input: Input = None, *, options: Options = None, output: Any = None) -> Reply[Any]:
        """Send text, files or tool results, behind what was added. With neither, have the model go on.

        Every open call needs its result, unless there is text too: that cancels the rest.
        """
        return run(self._send(input, options, output))

    @overload
    async def asend(self, input: Input = None, *, options: Options = None, output: None = None) -> Reply[Own]: ...
    @overload
    async def asend(
        self, input: Input = None, *, options: Options = None, output: TypeForm[Wanted]
    ) -> Reply[Wanted]: ...
    async def asend(self, input: Input = None, *, options: Options = None, output: Any = None) -> Reply[Any]:
        """The async `send`."""
        return await self._arun(self._send(input, options, output))

    @overload
    def stream(
        self, input: Input = None, *, options: Options = None, output: None = None
    ) -> AbstractContextManager[Stream[Own]]: ...
    @overload
    def stream(
        self, input: Input = None, *, options: Options = None, output: TypeForm[Wanted]
    ) -> AbstractContextManager[Stream[Wanted]]: ...
    def stream(
        self, input: Input = None, *, options: Options = None, output: Any = None
    ) -> AbstractContextManager[Stream[Any]]:
        """`send` as a stream, for a `with` block. Leaving that early keeps nothing, unless you `stop()` first."""
        source = StreamSource()
        return open_stream(self._send(input, options, output, source), source)

    @overload
    def astream(
        self, input: Input = None, *, options: Options = None, output: None = None
    ) -> AbstractAsyncContextManager[AsyncStream[Own]]: ...
    @overload
    def astream(
        self, input: Input = None, *, options: Options = None, output: TypeForm[Wanted]
    ) -> AbstractAsyncContextManager[AsyncStream[Wanted]]: ...
    def astream(
        self, input: Input = None, *, options: Options = None, output: Any = None
    ) -> AbstractAsyncContextManager[AsyncStream[Any]]:
        """The async `stream`, for an `async with` block."""
        source = StreamSource()
        return open_async_stream(self._send(input, options, output, source), source, self._session.off_loop)

    async def _arun(self, flow: Flow[Result]) -> Result:
        return await self._session.off_loop.arun(flow)

    def _send(self, input: Input, options: Options, output: Any, stream: StreamSource | None = None) -> Flow[Reply]:
        return self._session.exclusively(policies.send(self._session, _intent("send", input, options, output, stream)))

    @overload
    def ask(self, input: Input, *, options: Options = None, output: None = None) -> Reply[Own]: ...
    @overload
    def ask(self, input: Input, *, options: Options = None, output: TypeForm[Wanted]) -> Reply[Wanted]: ...
    def ask(self, input: Input, *, options: Options = None, output: Any = None) -> Reply[Any]:
        """A side question. It caches the history before it, and keeps nothing but its usage and time."""
        return run(flow.ask(self._session, _intent("ask", input, options, output)))

    @overload
    async def aask(self, input: Input, *, options: Options = None, output: None = None) -> Reply[Own]: ...
    @overload
    async def aask(self, input: Input, *, options: Options = None, output: TypeForm[Wanted]) -> Reply[Wanted]: ...
    async def aask(self, input: Input, *, options: Options = None, output: Any = None) -> Reply[Any]:
        """The async `ask`."""
        return await self._arun(flow.ask(self._session, _intent("ask", input, options, output)))

    def preview(
        self, input: Input = None, *, options: Options = None, output: Any = None, ask: bool = False
    ) -> dict[str, Any]:
        """The body that `send` would post, or with `ask` an ask's. Nothing changes, and no policy acts."""
        return run(flow.preview(self._session, _intent("ask" if ask else "send", input, options, output)))

    async def apreview(
        self, input: Input = None, *, options: Options = None, output: Any = None, ask: bool = False
    ) -> dict[str, Any]:
        """The async `preview`, for async layers."""
        return await self._arun(flow.preview(self._session, _intent("ask" if ask else "send", input, options, output)))

    def prewarm(self) -> Usage:
        """Write or renew the cache entry now. A prompt that is too short to be cached makes no request."""
        return run(self._session.exclusively(flow.prewarm(self._session))).usage

    async def aprewarm(self) -> Usage:
        """The async `prewarm`."""
        reply = await self._arun(self._session.exclusively(flow.prewarm(self._session)))
        return reply.usage

    # Tools.

    def run_tool(self, call: ToolCall) -> ToolResult:
        """Validate the arguments and run the call's function. Give the result to `add` or `send`.

        An unknown tool, bad arguments or a `ToolError` give an error result that the model can act on. Of any other
        exception it learns only the class. A declared tool without its function, or an async one, raises.
        """
        return run(run_tool(self._session, call))

    async def arun_tool(self, call: ToolCall) -> ToolResult:
        """The async `run_tool`. A plain function runs in a thread."""
        return await self._arun(run_tool(self._session, call))

    def set_tools(self, tools: Iterable[ToolLike]) -> None:
        """Offer these tools, and the plugins', from the next request on. The others are masked until a break."""
        changes.set_tools(self._session, tools)

    # Changes without a request.

    def add(self, input: Input | Message) -> None:
        """Keep tool results, user input or an assistant `Message` at once. They go out with the next `send`.

        It is safe from many threads and tasks, and raises during a request.
        """
        if isinstance(input, Message) and input.role == "assistant":
            self._session.edit(lambda state: edits.add_reply(state, input))
            return
        given: Any = input.parts if isinstance(input, Message) else input
        parts = input_parts([] if given is None else given)
        self._session.edit(lambda state: edits.add_input(state, parts))

    def rewind(self, turns: int = 1) -> None:
        """Take back the last turns, here and in the journal. It is no break, and raises rather than cross a summary.

        Usage stays. Those turns' notes go, and the next request restates layers and tools where it must.
        """
        self._session.edit(lambda state: edits.rewind(state, turns))

    def note(self, text: str, reason: NoteReason = "supplement") -> None:
        """Queue a message from the application. It leaves with the next request."""
        if reason not in get_args(NoteReason):
            raise ConversationError(f"Unknown reason {reason!r}. Use one of {', '.join(get_args(NoteReason))}.")
        if not isinstance(text, str) or not text.strip():
            raise ConversationError("The note is empty or not a string. Give it some text.")
        text = mend(text)
        window = self._session.window
        if window and len(text.encode()) > window * BYTES_PER_TOKEN:
            raise ConversationError(f"The note is larger than the model's window of {window:,} tokens. Shorten it.")
        self._queue(Queued(kind="note", text=text, reason=reason))

    def refresh(self) -> None:
        """Render every layer again for the next request, even in mid-turn. Changes arrive as notes."""
        self._queue(Queued(kind="refresh"))

    def rebuild(self) -> None:
        """Make a new prefix of the current stable layers and tools at the next request: a declared break."""
        changes.rebuild(self._session)

    def _queue(self, item: Queued) -> None:
        self._session.commit(StateChange(queued=(item,)))

    def switch_model(self, model: str, *, client: Any = None, options: Options = None) -> None:
        """Go on with another model: a declared break. Each provider's client and each API's options are kept."""
        changes.switch_model(self._session, model, client, options)

    def fork(self, at: int | None = None) -> Self:
        """An independent conversation on the same cached prefix, with `messages[:at]`. It has no journal."""
        return self._around(opening.fork(self._session, at))

    # Making room.

    def compact(self, *, keep: int = 2, prompt: str = SUMMARY_PROMPT, options: Options = None) -> str | None:
        """Replace all but the last `keep` steps with a summary, and return it; None if there is no more than those.

        That is a declared break. It takes one request, or several if the history no longer fits the window.
        """
        return run(self._session.exclusively(compacting.compact(self._session, keep, prompt, options)))

    async def acompact(self, *, keep: int = 2, prompt: str = SUMMARY_PROMPT, options: Options = None) -> str | None:
        """The async `compact`."""
        return await self._arun(self._session.exclusively(compacting.compact(self._session, keep, prompt, options)))

    def clear_results(self, keep: int = 3, *, force: bool = False) -> int:
        """Replace the tool results of all but the last `keep` steps with a short line each: a declared break.

        Returns how many were cleared. With none, there is no break. `keep=0` also clears those that were added.
        A result that has `keep` stays, unless it was added and is larger than the window, or you give `force`.
        """
        with self._session.lock:
            self._session.check_idle()
            return policies.clear_results(self._session, keep, force)

    def close(self) -> None:
        """Release the journal, and end any pings. The user's client, and what conversations share, stay open."""
        self._session.close()

    async def aclose(self) -> None:
        """The async `close`."""
        await self._arun(self._session.off_loop.do(self._session.close))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def _intent(
    kind: RequestKind, input: Input, options: Options, output: Any, stream: StreamSource | None = None
) -> Intent:
    return Intent(kind, input_parts(input), options, None if output is None else output_of(output), stream)
