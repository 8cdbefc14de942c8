"""What `--optimize` and `--pin-system` would have saved: noted in the program's processes, and priced afterwards."""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import TypeAdapter, ValidationError

from warmprefix_optimize import Estimate, estimate_all

if TYPE_CHECKING:
    from warmprefix_prices import Prices

OPTIMIZE, PIN_SYSTEM = "--optimize", "--pin-system"

_LEAST_SHARE = 0.005
"""Of the input's cost without caching. Less than this is within the error of counting bytes for tokens."""


@cache
def _adapter() -> TypeAdapter[Estimate]:
    return TypeAdapter(Estimate)


def note_estimates(run_folder: str, flags: list[str]) -> None:
    """For the flags that this run does not have."""
    _adapter()  # Now, since the garbage collector may be what ends a request.
    for flag in flags:
        estimate_all(partial(_note, run_folder, flag), pin_system=flag == PIN_SYSTEM)


def _note(run_folder: str, flag: str, estimate: Estimate) -> None:
    path = Path(run_folder, f"estimate{flag}.{os.getpid()}")
    # A worker may outlive the run, and its folder.
    with suppress(OSError), path.open("ab", buffering=0) as file:
        file.write(_adapter().dump_json(estimate) + b"\n")


@dataclass
class Saving:
    dollars: float = 0
    without_caching: float = 0
    processes: int = 0
    requests: int = 0
    unpriced_requests: int = 0
    unpriced_tokens: int = 0
    """How many more of those requests' tokens would have been read from the cache."""

    def add(self, estimate: Estimate, prices: "Prices") -> None:
        model = f"{estimate.api}:{estimate.model}"
        usages = (estimate.usage, estimate.optimized)
        without_output = (usage.model_copy(update={"output_tokens": 0}) for usage in usages)
        paid, optimized = (prices.charge(usage, model, estimate.time) for usage in without_output)
        self.requests += 1
        if paid.unpriced or optimized.unpriced or not estimate.usage.input_observed:
            self.unpriced_requests += 1
            self.unpriced_tokens += estimate.optimized.cached_input_tokens - estimate.usage.cached_input_tokens
        else:
            self.dollars += paid.paid - optimized.paid
            self.without_caching += paid.without_caching

    @property
    def margin(self) -> float:
        return _LEAST_SHARE * self.without_caching

    def beats(self, other: "Saving") -> bool:
        return self.dollars > other.dollars + self.margin or self.unpriced_tokens > max(other.unpriced_tokens, 0) * 1.01


def read_saving(run_folder: str, flag: str, prices: "Prices") -> Saving:
    saving = Saving()
    for path in Path(run_folder).glob(f"estimate{flag}.*"):
        saving.processes += 1
        with path.open("rb") as file:
            for line in file:
                with suppress(ValidationError):  # The last line of a process that was killed.
                    saving.add(_adapter().validate_json(line), prices)
    return saving
