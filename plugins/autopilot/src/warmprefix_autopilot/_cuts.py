"""How much of one send's tool results goes, and the results as they then are."""

from collections.abc import Generator
from functools import partial
from typing import Any

from warmprefix import ToolResult
from warmprefix.toolkit import BYTES_PER_TOKEN, TOKENS_PER_FILE, Action, Step, cut_results, result_content

from ._recall import shorter_page
from ._settings import LEAST_RESULT_TOKENS

_EACH_CUT_KEEPS = 0.25


class Cuts:
    def __init__(self, step: Step, on_arrival: int | None) -> None:
        self._step = step
        self._on_arrival = on_arrival
        self._most_text_tokens: int | None = None
        """This, and `_most_files`, are set once the results are known not to fit."""
        self._most_files: int | None = None
        self.measure()

    def measure(self) -> None:
        """Again after a clearing, which may cover the input."""
        self._results = [part for part in self._step.input if isinstance(part, ToolResult)]
        contents = {result.wire_id: result_content(result) for result in self._results}
        self._bytes = {id: len(text.encode()) for id, (text, _) in contents.items()}
        self._whole_files = sum(len(files) for _, files in contents.values())

    @property
    def tokens(self) -> int:
        return self._text_tokens + TOKENS_PER_FILE * self.files

    @property
    def files(self) -> int:
        return self._whole_files if self._most_files is None else min(self._whole_files, self._most_files)

    @property
    def _text_tokens(self) -> int:
        spared = self._bytes_of(self._spared()) // BYTES_PER_TOKEN
        others = sum(self._bytes.values()) // BYTES_PER_TOKEN - spared
        return spared + min(others, self._room() or others)

    def cut_to(self, tokens: int) -> bool:
        """Whether that takes anything away."""
        before = self.tokens
        if TOKENS_PER_FILE * self.files > tokens:
            self._most_files = max(tokens // 2 // TOKENS_PER_FILE, 1)
        self._cut_text_to(tokens - TOKENS_PER_FILE * self.files)
        return self.tokens < before

    def cut_harder(self) -> bool:
        """The text or the files, whichever are larger. False if nothing is left to take."""
        if self._text_tokens <= TOKENS_PER_FILE * self.files:
            return self.drop_files()
        return self._cut_text_to(int(_EACH_CUT_KEEPS * self._text_tokens))

    def drop_files(self) -> bool:
        """Half of them."""
        had_files = self.files > 0
        self._most_files = self.files // 2
        return had_files

    def _cut_text_to(self, tokens: int) -> bool:
        tokens = max(tokens, LEAST_RESULT_TOKENS)
        if tokens >= self._text_tokens:
            return False
        self._most_text_tokens = tokens
        return True

    def _room(self) -> int | None:
        return self._most_text_tokens or self._on_arrival

    def _spared(self) -> list[ToolResult]:
        """Pages, and results that are to stay, are cut only where they do not fit."""
        if self._most_text_tokens:
            return []
        return [result for result in self._results if result.keep or self._is_page(result)]

    def _is_page(self, result: ToolResult) -> bool:
        return result.name == self._step.recall_tool and not result.error

    def _bytes_of(self, results: list[ToolResult]) -> int:
        return sum(self._bytes[result.wire_id] for result in results)

    def results(self) -> Generator[Action, Any, list[ToolResult]]:
        """For `step.send`."""
        step, room = self._step, self._room()
        if room is None and self._most_files is None:
            return []
        spared = {result.wire_id for result in self._spared()}
        others = [result for result in self._results if result.wire_id not in spared]
        text_bytes = room * BYTES_PER_TOKEN if room else self._bytes_of(others)
        cut = cut_results(others, text_bytes, self._most_files, step.recall_tool)
        cut += cut_results(self._spared(), self._bytes_of(self._spared()), self._most_files, step.recall_tool)

        wholes = {result.wire_id: result for result in self._results}
        changed = [result for result in cut if result is not wholes[result.wire_id]]
        for index, result in enumerate(changed):
            if self._is_page(result):
                # A page without its middle would give a wrong offset, so it is made again, shorter.
                changed[index] = yield step.run(partial(shorter_page, step, wholes[result.wire_id], result))
        return changed
