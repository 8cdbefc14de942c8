"""Estimated sizes of a history. They follow from the messages alone, so a worker that loads one decides the same."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import is_

from warmprefix import File, Message, Text, ToolResult
from warmprefix.toolkit import Step, tokens_of

_SHORT_RESULT_TOKENS = 30  # No longer than the line that would replace it.


@dataclass(frozen=True)
class Results:
    """The tool results of one step."""

    tokens: int
    """What clearing them would save."""
    request: int
    """How many replies came before them."""


@dataclass
class Sizes:
    messages: Sequence[Message] = ()
    tokens: int = 0
    step_ends: list[int] = field(default_factory=list)
    """The tokens up to the end of each reply."""
    results: list[Results] = field(default_factory=list)
    """Since the last clearing."""
    has_called_tools: bool = False
    kept_texts: set[str] = field(default_factory=set)
    staying: int = 0
    """The tokens of results that have `keep`, which neither a clearing nor a summary takes away."""
    files: int = 0
    file_bytes: int = 0

    def of_last_steps(self, steps: int) -> int:
        before = self.step_ends[-steps - 1] if steps < len(self.step_ends) else 0
        return self.tokens - before

    def is_start_of(self, messages: Sequence[Message]) -> bool:
        """A clearing edits old messages, and leaves the last one as it is."""
        return len(self.messages) <= len(messages) and all(map(is_, self.messages, messages))

    def extend(self, messages: Sequence[Message]) -> None:
        for message in messages[len(self.messages) :]:
            self.tokens += tokens_of(message.parts)
            for file in files_in(message.parts):
                self.files += 1
                self.file_bytes += len(file.data or b"")
            if message.role == "assistant":
                self.step_ends.append(self.tokens)
                self.has_called_tools |= bool(message.tool_calls)
            elif message.tool_results:
                saved = sum(map(self._clearable_tokens, message.tool_results))
                if saved or self.results:
                    self.results.append(Results(saved, request=len(self.step_ends)))
        self.messages = messages

    def _clearable_tokens(self, result: ToolResult) -> int:
        tokens = tokens_of(part for part in result.content if not (isinstance(part, Text) and part.note))
        if result.keep and result.text not in self.kept_texts:
            self.kept_texts.add(result.text)
            self.staying += tokens
            return 0
        return tokens if tokens > _SHORT_RESULT_TOKENS else 0


def sizes_of(step: Step) -> Sizes:
    sizes: Sizes = step.memory.get("sizes") or Sizes()
    if step.messages is not sizes.messages and not sizes.is_start_of(step.messages):
        sizes = Sizes(has_called_tools=sizes.has_called_tools)
    if not sizes.messages:
        sizes.staying = tokens_of(step.carried)
    sizes.extend(step.messages)
    step.memory["sizes"] = sizes
    return sizes


def history_tokens(step: Step) -> int:
    """The next request without its input. The provider's count is used where there is one."""
    if step.prompt_tokens:
        return step.prompt_tokens + tokens_of(step.messages[-1].parts if step.messages else ())
    return sizes_of(step).tokens


def files_in(parts: Iterable[object]) -> Iterator[File]:
    for part in parts:
        if isinstance(part, ToolResult):
            yield from files_in(part.content)
        elif isinstance(part, File):
            yield part
