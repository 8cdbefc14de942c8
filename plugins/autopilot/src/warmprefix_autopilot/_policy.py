"""What happens around each send: make room, send, and keep the entry warm."""

from collections.abc import Generator
from typing import Any

from pydantic import ValidationError

from warmprefix import ConfigError, Tool, hookimpl
from warmprefix.toolkit import Action, Policy, Step

from . import _rules
from ._fitting import Fitting
from ._recall import recall_tool
from ._settings import LEAST_RESULT_TOKENS, Settings
from ._sizes import sizes_of

_ALLOWED = {
    "keep_warm": "True, False or a whole number",
    "clear_results": "True or False",
    "compact": "True, False or a whole number",
    "recall": "True or False",
    "max_result_tokens": f"a whole number of at least {LEAST_RESULT_TOKENS}",
}


class Autopilot(Policy):
    """Pass it in `plugins=[...]`. Its pings and summaries are billed, and show in the usage and the events."""

    def __init__(
        self,
        keep_warm: bool | int = True,
        clear_results: bool = True,
        compact: bool | int = True,
        *,
        recall: bool = False,
        max_result_tokens: int | None = None,
    ) -> None:
        """Each part can be turned off.

        `keep_warm` renews a five-minute entry while another ping is likely to cost less than the write that it
        saves; a number allows that many pings in every wait, on any lifetime. `clear_results` clears old tool
        results in rare, large batches. `compact` summarises before the window fills, and when it has; a number is
        the limit in tokens. Whichever are on, a tool result that would not fit the window is cut.

        `recall` offers a tool of that name, for `run_tool` to run, which reads whatever has left the prompt. With it,
        or with `max_result_tokens`, one step's results are cut on arrival: to 20,000 tokens or that number, and to at
        most a quarter of the limit.
        """
        try:
            self._settings = Settings(
                keep_warm=keep_warm,
                clear_results=clear_results,
                compact=compact,
                recall=recall,
                max_result_tokens=max_result_tokens,
            )
        except ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            raise ConfigError(f"Autopilot's {name} must be {_ALLOWED[name]}.") from None

    @hookimpl
    def register_tools(self) -> list[Tool]:
        """`recall`, if that is on."""
        return [recall_tool(self._settings)] if self._settings.recall else []

    @hookimpl
    def register_policies(self) -> list[Policy]:
        """Announce itself."""
        return [self]

    def default_lifetime(self, step: Step) -> int | None:
        """With `keep_warm=True`, five minutes and pings take the place of task mode's hour."""
        if self._settings.keep_warm is True and _rules.can_ping_instead(step):
            return _rules.SHORT_LIFETIME
        return None

    def flow(self, step: Step) -> Generator[Action, Any, None]:
        """Make room if that is due, send, and ask for the pings of the wait that follows."""
        if self._settings.clear_results and _rules.clearing_pays(step, sizes_of(step), self._limit(step)):
            yield step.clear_results(keep=_rules.KEPT_RESULTS)
        yield from Fitting(step, self._settings).send()
        if self._settings.keep_warm and _rules.is_cached(step):
            yield step.keep_warm(self._pings(step))

    def _limit(self, step: Step) -> int | None:
        return _rules.token_limit(step, self._settings) if self._settings.compact else None

    def _pings(self, step: Step) -> int:
        if self._settings.keep_warm is True:
            return _rules.pings_that_pay(step, sizes_of(step))
        return self._settings.keep_warm
