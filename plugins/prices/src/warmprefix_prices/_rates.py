"""One model's rates, and what they make of a request's tokens."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import BaseModel, Field

Rate = Annotated[float, Field(ge=0, allow_inf_nan=False)]

_MILLION = 1e6
_HOUR = 3600


class Rates(BaseModel, extra="forbid", frozen=True):
    """One model's rates, in dollars per million tokens."""

    input: Rate
    output: Rate
    read: Rate
    write: Rate | None = None
    """For the shorter lifetime. By default, writing costs no more than input."""
    write_long: Rate | None = None
    """For a lifetime of an hour or more. By default, the same as `write`."""
    storage: Rate | None = None
    """For each hour that a stored cache is kept. None is unknown."""

    def request_cost(
        self, input_tokens: int, output_tokens: int = 0, *, read: int = 0, written: Mapping[int, int] | None = None
    ) -> float:
        """Dollars for one request. `read`, and `written` by lifetime in seconds, are parts of `input_tokens`."""
        written = written or {}
        plain = max(input_tokens - read - sum(written.values()), 0)
        writes = sum(tokens * self._write_rate(lifetime) for lifetime, tokens in written.items())
        return (plain * self.input + read * self.read + writes + output_tokens * self.output) / _MILLION

    def storage_cost(self, created_tokens: int, token_seconds: float) -> float | None:
        """Dollars for creating and keeping a stored cache, or None without a `storage` rate."""
        if self.storage is None:
            return None
        return (created_tokens * self.input + token_seconds / _HOUR * self.storage) / _MILLION

    def _write_rate(self, lifetime: int) -> float:
        if lifetime >= _HOUR and self.write_long is not None:
            return self.write_long
        if self.write is not None:
            return self.write
        return self.input
