"""Policies: deciding for the user when to compact, clear results or keep the cache warm."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ._adapter import Adapter
from ._contracts import Request
from ._events import CacheStorage, RequestKind
from ._messages import Message, Part, ToolResult
from ._usage import Usage


class Past(NamedTuple):
    """What has left the prompt, without notes, providers' own blocks, earlier summaries and what was rewound."""

    summarised: tuple[Message, ...]
    """The messages that summaries have replaced, oldest first, with their results whole."""
    results: tuple[ToolResult, ...]
    """The whole of each result that the present history holds cut or cleared."""


@dataclass(frozen=True)
class Send:
    results: tuple[ToolResult, ...] = ()


@dataclass(frozen=True)
class Compact:
    keep: int


@dataclass(frozen=True)
class ClearResults:
    keep: int
    force: bool


@dataclass(frozen=True)
class Run:
    function: Callable[[], Any]


@dataclass(frozen=True)
class KeepWarm:
    pings: int


Action = Send | Compact | ClearResults | KeepWarm | Run
"""What a policy yields. The methods of `Step` make them."""


@dataclass
class Step:
    """One `send` as a policy sees it. The fields are brought up to date after each action; None means unknown."""

    conversation: str
    """The conversation's `id`."""
    model: str
    adapter: Adapter
    """For its `profile` and `overflow(error)`."""
    messages: tuple[Message, ...]
    input: tuple[Part, ...]
    """What this send adds to `messages`, with the results first; empty once it has gone."""
    usage: Usage
    """The conversation's total."""
    prompt_tokens: int | None
    """The size of the last request. Unknown before the first, and after an edit of the history."""
    max_input_tokens: int | None
    """The model's window, from the adapter or from an overflow error."""
    idle_seconds: float | None
    """Since the last send, ask or ping began."""
    lifetime: int
    """How many seconds an unread entry lasts."""
    write_price: float | None
    """What a token costs when it is not read, in units of a plain input token."""
    renewal_price: float | None
    """What a ping costs for each cached token, in the same units. None where it may not renew, or may bill output."""
    memory: dict[str, Any] = field(default_factory=dict)
    """This policy's own, for this conversation. It is not saved, and a fork starts with an empty one."""
    prefix_bytes: int = 0
    """The size of the last request's tools and system text, which no summary takes away."""
    carried: tuple[Part, ...] = ()
    """The content of the results with `keep` that the summary in `messages` carries."""
    recall_tool: str = ""
    """The name of the tool on offer that `recalls`, if there is one."""
    read_past: Callable[[], Past] = lambda: Past((), ())
    """Reads what has left the prompt. That may take a journal's I/O, so in a policy call it through `run`."""

    def send(self, results: Iterable[ToolResult] = ()) -> Action:
        """Yield it to send. You are sent the `Reply` or thrown the error, after which you may send again.

        The content of `results` goes in place of that of the results in `input` with the same `wire_id`, as when
        `cut_results` has shortened them. The stored conversation keeps the whole.
        """
        return Send(tuple(results))

    def compact(self, keep: int = 2) -> Action:
        """Yield it to do what `Conversation.compact` does. You are sent the summary, or None."""
        return Compact(keep)

    def clear_results(self, keep: int = 3, *, force: bool = False) -> Action:
        """Yield it to do what `Conversation.clear_results` does. You are sent the number of results cleared."""
        return ClearResults(keep, force)

    def run(self, function: Callable[[], Any]) -> Action:
        """Yield it to call a function that blocks, in a thread if the send is async. You are sent its result."""
        return Run(function)

    def keep_warm(self, pings: int) -> Action:
        """Yield it after the send, to renew the entry at nine tenths of its lifetime up to `pings` times."""
        return KeepWarm(pings)


@dataclass(frozen=True)
class Outgoing:
    """One request of any kind, as a policy sees it. A summary is an "ask"."""

    conversation: str
    model: str
    like: str | None
    """The model that the configuration says this one is like."""
    kind: RequestKind
    request: Request
    """It must not be changed."""
    lifetime: int
    """How many seconds the entry that it writes will last."""
    saved: dict[str, Any]
    """This policy's own JSON values, to change only in `before_request` and `after_request`. They are saved with the
    conversation, under the name of the policy's class. Its forks in this process share them."""


class Policy:
    """Acts around each `send`, sync, async or streamed. Announce it with the hook `register_policies`.

    One policy may serve many conversations and threads, so keep what belongs to one in `step.memory`.
    """

    def flow(self, step: Step) -> Generator[Action, Any, None]:
        """Yield what you want done, `step.send()` among it. The first policy in `plugins` is the outermost.

        Raise before the send to refuse it. Once a reply is kept the caller gets it, and an error here is only logged.
        """
        yield step.send()

    def before_request(self, outgoing: Outgoing) -> None:
        """Raise to refuse a send, ask, summary, prewarm or ping. A ping that is refused ends that wait's pings."""

    def after_request(self, outgoing: Outgoing, cost: Usage | CacheStorage, output_bytes: int) -> None:
        """Learn of each thing that a request was billed, or may have been, even if it failed. An error is only logged.

        A count that the provider did not report has its `*_observed` flag false. `output_bytes` is what came.
        """

    def default_lifetime(self, step: Step) -> int | None:
        """The seconds to ask for in place of the mode's default, in any request. A configured lifetime stands."""
        return None
