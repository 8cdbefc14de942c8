"""Getting one send into the window, by whatever loses least: a cut result, a summary or cleared results."""

import logging
from collections.abc import Generator
from typing import Any

from warmprefix import ToolResult
from warmprefix.toolkit import BYTES_PER_TOKEN, Action, Overflow, Step, tokens_of

from . import _rules
from ._cuts import Cuts
from ._settings import LEAST_RESULT_TOKENS, Settings
from ._sizes import files_in, history_tokens, sizes_of

logger = logging.getLogger("warmprefix")

_MOST_INPUT_FOR_EACH_TOKEN_FREED = 4
_MOST_KEPT_FOR_EACH_OTHER_TOKEN = 2


class Fitting:
    """Sizes are estimates, so a refusal has the last word. It costs nothing, and a summary does."""

    def __init__(self, step: Step, settings: Settings) -> None:
        self._step = step
        self._settings = settings
        self._cuts = Cuts(step, _rules.room_on_arrival(step, settings))
        self._may_summarise = bool(settings.compact)
        self._other_input_tokens = tokens_of(part for part in step.input if not isinstance(part, ToolResult))

    def send(self) -> Generator[Action, Any, None]:
        step = self._step
        self._cut_what_cannot_fit()
        yield from self._summarise_if_due()
        while True:
            results = yield from self._cuts.results()
            try:
                yield step.send(results)
                return
            except Exception as error:
                overflow = step.adapter.overflow(error)
                if overflow is None or not (yield from self._make_room(overflow)):
                    raise

    def _make_room(self, overflow: Overflow) -> Generator[Action, Any, bool]:
        """After a refusal. False if nothing is left to try."""
        step, cuts = self._step, self._cuts
        if overflow.of == "one file" or (overflow.of == "files" and not sizes_of(step).files):
            # No summary would help. Only after a change of model may a file in the history be at fault.
            return cuts.drop_files() or (sizes_of(step).files > 0 and (yield from self._clear(keep=0)))
        if self._cut_what_cannot_fit():  # The refusal may have told the window.
            return True
        if self._is_hopeless():
            return cuts.cut_harder()

        window = step.max_input_tokens
        is_explained = bool(window and history_tokens(step) + self._input_tokens() > window)
        if not is_explained and self._cut_what_outweighs_history():
            return True
        if self._kept_results_crowd(is_explained) and (yield from self._release_kept_results(keep=1)):
            return True
        if (overflow.limit or is_explained or self._frees_enough()) and (yield from self._summarise_once()):
            return True
        return (
            (yield from self._clear(keep=_rules.KEPT_RESULTS))
            or (yield from self._clear(keep=1))
            or cuts.cut_harder()
            or (yield from self._clear(keep=0))
            or (yield from self._release_kept_results(keep=0))
        )

    def _cut_what_outweighs_history(self) -> bool:
        history = sizes_of(self._step)
        if self._cuts.tokens > history.tokens and self._cuts.cut_harder():
            return True
        results = [part for part in self._step.input if isinstance(part, ToolResult)]
        in_results = sum(len(file.data or b"") for file in files_in(results))
        return in_results > history.file_bytes + history.tokens * BYTES_PER_TOKEN and self._cuts.drop_files()

    def _cut_what_cannot_fit(self) -> bool:
        """Cut results that are too large even once room is made, to a size that leaves room for more steps."""
        step = self._step
        window = step.max_input_tokens
        if not window:
            return False
        left = window - self._least_history_tokens() - self._other_input_tokens
        share = _rules.RESULTS_SHARE_OF_LIMIT * self._limit()
        if self._cuts.tokens <= max(left, share, LEAST_RESULT_TOKENS):
            return False
        return self._cuts.cut_to(int(min(share, left / 2)))

    def _summarise_if_due(self) -> Generator[Action, Any, None]:
        limit = self._limit()
        if not self._settings.compact or not limit or self._is_hopeless() or not self._frees_enough():
            return
        if _rules.compaction_is_due(self._step, self._input_tokens(), limit):
            try:
                yield self._summary()
            except Exception as error:  # The send may still fit.
                logger.warning("The autopilot's compaction failed with %s. Sending without.", type(error).__name__)

    def _summarise_once(self) -> Generator[Action, Any, bool]:
        if not self._may_summarise:
            return False
        self._may_summarise = False
        return (yield self._summary()) is not None

    def _summary(self) -> Action:
        return self._step.compact(keep=_rules.steps_to_keep(sizes_of(self._step), self._input_tokens(), self._limit()))

    def _clear(self, keep: int) -> Generator[Action, Any, bool]:
        if not self._settings.clear_results or not (yield self._step.clear_results(keep=keep)):
            return False
        self._cuts.measure()
        return True

    def _kept_results_crowd(self, is_explained: bool) -> bool:
        """Whether a summary would free so little beside them that another would soon be paid for."""
        sizes = sizes_of(self._step)
        others = sizes.tokens - sizes.staying + self._input_tokens()
        return (is_explained or not sizes.files) and sizes.staying > _MOST_KEPT_FOR_EACH_OTHER_TOKEN * others

    def _release_kept_results(self, keep: int) -> Generator[Action, Any, bool]:
        """Summaries carry them too, so with either part on only this can free their room."""
        is_on = self._settings.clear_results or (self._settings.compact and sizes_of(self._step).staying)
        if not is_on or not (yield self._step.clear_results(keep=keep, force=True)):
            return False
        logger.warning("Results with keep have filled the model's window, so they are cleared.")
        self._cuts.measure()
        return True

    def _is_hopeless(self) -> bool:
        """Whether the request is too large with no history and no results at all."""
        window = self._step.max_input_tokens
        return bool(window and self._prefix_tokens() + self._other_input_tokens > window)

    def _frees_enough(self) -> bool:
        """A short history is unlikely to be what keeps a long input out, so that needs a refusal to show it."""
        return self._input_tokens() <= _MOST_INPUT_FOR_EACH_TOKEN_FREED * sizes_of(self._step).tokens

    def _limit(self) -> int:
        return _rules.token_limit(self._step, self._settings) or 0

    def _least_history_tokens(self) -> int:
        """What the parts that are on cannot take away."""
        step = self._step
        if self._settings.compact:
            open_calls = step.messages[-1].tool_calls if step.messages else ()
            return self._prefix_tokens() + sizes_of(step).staying + tokens_of(open_calls)
        older_results = sizes_of(step).results[:-1] if self._settings.clear_results else ()
        return history_tokens(step) - sum(results.tokens for results in older_results)

    def _prefix_tokens(self) -> int:
        return self._step.prefix_bytes // BYTES_PER_TOKEN

    def _input_tokens(self) -> int:
        return self._cuts.tokens + self._other_input_tokens
