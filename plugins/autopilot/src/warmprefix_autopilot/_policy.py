"""What happens around each send: make room, send, and keep the entry warm."""

from collections.abc import Generator
from typing import Any

from pydantic import ValidationError

from warmprefix import ConfigError, hookimpl
from warmprefix.toolkit import Action, Policy, Step

from . import _rules
from ._fitting import Fitting
from ._settings import Settings
from ._sizes import sizes_of


class Autopilot(Policy):
    """Pass it in `plugins=[...]`. Its pings and summaries are billed, and show in the usage and the events."""

    def __init__(self, keep_warm: bool | int = True, clear_results: bool = True, compact: bool | int = True) -> None:
        """Each part can be turned off.

        `keep_warm` renews a five-minute entry while another ping is likely to cost less than the write that it
        saves; a number allows that many pings in every wait, on any lifetime. `clear_results` clears old tool
        results in rare, large batches. `compact` summarises before the window fills, and when it has; a number is
        the limit in tokens. Whichever are on, a tool result that would not fit the window is cut.
        """
        try:
            self._settings = Settings(keep_warm=keep_warm, clear_results=clear_results, compact=compact)
        except ValidationError as error:
            name = error.errors()[0]["loc"][0]
            allowed = "True or False" if name == "clear_results" else "True, False or a whole number"
            raise ConfigError(f"Autopilot's {name} must be {allowed}.") from None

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
        return _rules.token_limit(step, self._settings.compact) if self._settings.compact else None

    def _pings(self, step: Step) -> int:
        if self._settings.keep_warm is True:
            return _rules.pings_that_pay(step, sizes_of(step))
        return self._settings.keep_warm
