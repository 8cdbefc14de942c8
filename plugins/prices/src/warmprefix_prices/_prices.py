"""Pricing a request, at the user's own rates or else at list prices."""

import os
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import TypeAdapter, ValidationError

from warmprefix import ConfigError, Usage

from ._listed import Terms, listed_rates
from ._names import bare_name, beside, is_same_model, listings, makers_name, spellings
from ._rates import Rates

_MAX_FILE_BYTES = 2**20
_SHAPE = 'Write {"MODEL": {"input": 3, "output": 15, "read": 0.3}}, in dollars per million tokens.'
_FREE = Rates(input=0, output=0, read=0)
SHORT_LIFETIME = 300
_DAY = 86_400


class Charge(NamedTuple):
    """What one request's tokens cost, in dollars. The figures leave out the calls that have no rate."""

    paid: float
    without_caching: float
    unpriced: tuple[str, ...]
    """Those calls, by the names under which to give their rates."""


class Prices:
    """List prices, with `own` rates by model before them. A model is named with or without its provider."""

    def __init__(self, own: Mapping[str, Rates] | None = None) -> None:
        self._own: dict[str, Rates] = {}
        for model, given in (own or {}).items():
            rates = Rates.model_validate(given)
            name = bare_name(model)
            if self._own.setdefault(name, rates) != rates:
                raise ConfigError(f"The model {name} is given two different rates. Keep one of them.")

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        """Read own rates from a UTF-8 JSON object of at most 1 MiB. Raises `ConfigError` for a bad file."""
        try:
            with Path(path).open("rb") as file:
                data = file.read(_MAX_FILE_BYTES + 1)
            if len(data) > _MAX_FILE_BYTES:
                raise ConfigError(f"The prices in {path} take more than 1 MiB. Keep only the models that you use.")
            return cls(TypeAdapter(dict[str, Rates]).validate_json(data.decode("utf-8-sig")))
        except OSError as error:
            raise ConfigError(f"Cannot read the prices {path}: {error.strerror}. Check the path.") from None
        except UnicodeDecodeError:
            raise ConfigError(f"The prices in {path} are not UTF-8 text. Save them as UTF-8.") from None
        except ValidationError as error:
            problem = error.errors(include_input=False)[0]
            place = ".".join(map(str, problem["loc"])) or "the file"
            raise ConfigError(f"Cannot use the prices {path}: {place:.200}: {problem['msg']}. {_SHAPE}") from None

    def rates(
        self,
        model: str,
        when: float | None = None,
        input_tokens: int = 0,
        *,
        like: str | None = None,
        usage: Usage | None = None,
    ) -> Rates | None:
        """The rates for a prompt of this size, at `when` (epoch seconds; now by default). None if they are not known.

        With `like`, as events give it, the model has that one's rates unless it has own ones. With `usage`, they are
        the rates of its first call: for that one's size, model, speed, tier and region.
        """
        if usage is None:
            return self._find(model, like, None, Terms(), when or time.time(), input_tokens)
        return self._of_call(usage.calls()[0], model, when or usage.billed_at, like, is_first=True)

    def charge(
        self,
        usage: Usage,
        model: str,
        when: float | None = None,
        *,
        like: str | None = None,
        lifetime: int = SHORT_LIFETIME,
    ) -> Charge:
        """Price each call of one request at its own rates. `lifetime` is for writes whose own was not reported."""
        paid = without_caching = 0.0
        unpriced = []
        for position, call in enumerate(usage.calls()):
            rates = self._of_call(call, model, when or usage.billed_at, like, is_first=position == 0)
            if rates is None:
                unpriced.append(_terms_of(call).name(call.model or bare_name(model)))
                continue
            written = Counter(call.cache_creation_by_ttl)
            written[lifetime] += max(call.cache_creation_input_tokens - written.total(), 0)
            counts = call.input_tokens, call.output_tokens
            paid += rates.request_cost(*counts, read=call.cached_input_tokens, written=written)
            without_caching += rates.request_cost(*counts)
        return Charge(paid, without_caching, tuple(unpriced))

    def storage_cost(
        self,
        model: str,
        when: float | None,
        created_tokens: int,
        token_seconds: float,
        *,
        like: str | None = None,
        held: tuple[float, float] | None = None,
    ) -> float | None:
        """Dollars for creating a stored cache at `when`, and for keeping it, or None if that is not known.

        `held` is the start and end of the time that is paid for, in which the rate may change. A new cache's is known.
        """
        when = when or time.time()
        start, end = held or (when, when + token_seconds / created_tokens if created_tokens else when)

        def rates_at(moment: float) -> Rates | None:
            return self.rates(model, moment, created_tokens, like=like)

        at_first, at_last = rates_at(start), rates_at(end)
        if at_first is None or at_last is None or at_first.storage is None or at_last.storage is None:
            return None
        storage = at_first.storage
        if at_last.storage != storage:
            midnights = range(int(start // _DAY + 1) * _DAY, int(end) + 1, _DAY)
            change = midnights[bisect_left(midnights[:-1], True, key=lambda day: rates_at(day) != at_first)]
            storage += (at_last.storage - storage) * (end - change) / (end - start)
        return at_first.model_copy(update={"storage": storage}).storage_cost(created_tokens, token_seconds)

    def unused(self, models: Iterable[str]) -> list[str]:
        """The names among the own rates that price none of `models`, which is how a misspelling shows."""
        used = {name for model in models for name in spellings(model)}
        return [name for name in self._own if name.partition(" (")[0] not in used]

    def _of_call(self, call: Usage, model: str, when: float | None, like: str | None, is_first: bool) -> Rates | None:
        if call.tier == "unbilled":
            return _FREE
        when = when or time.time()
        if call.model and not any(is_same_model(call.model, name) for name in (model, like or model)):
            # A deployment's own name, which its user has priced, stands for whichever model answers to it.
            is_alias = is_first and self._has_only_own_rates(model, when)
            if not is_alias:
                model, like = beside(like or model, call.model), None

        terms = _terms_of(call)
        rates = self._find(model, like, call.seller, terms, when, call.input_tokens)
        if call.least_prompt_tokens is None:
            return rates
        # Long prompts cost more, and a sum does not say which of its passes had one.
        of_shortest = self._find(model, like, call.seller, terms, when, call.least_prompt_tokens)
        return rates if rates == of_shortest else None

    def _has_only_own_rates(self, model: str, when: float) -> bool:
        has_own = any(name in self._own for name in spellings(model))
        return has_own and listed_rates(model, None, Terms(), when, 0) is None

    def _find(
        self, model: str, like: str | None, seller: str | None, terms: Terms, when: float, input_tokens: int
    ) -> Rates | None:
        names = [*spellings(model), *spellings(like or model)]
        for name in names:
            if terms.name(name) in self._own:
                return self._own[terms.name(name)]
        if any(name in self._own for name in names):
            return None  # Its user does not pay list prices, and has given no rates on these terms.

        rates = listed_rates(like or model, seller, terms, when, input_tokens)
        if rates is None and like and listings(like, seller):
            # For a seller whose own prices are not listed.
            return listed_rates(makers_name(like), None, terms, when, input_tokens)
        return rates


def _terms_of(call: Usage) -> Terms:
    return Terms(call.speed, call.tier, call.region)
