"""Finding a model's rates: the user's own, or else the list price."""

import os
import re
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter, ValidationError

from warmprefix import ConfigError

from ._listed import listed_rates
from ._rates import Rates

_MAX_FILE_BYTES = 2**20
_SHAPE = 'Write {"MODEL": {"input": 3, "output": 15, "read": 0.3}}, in dollars per million tokens.'
# Only these are surely no part of the name: Bedrock's and Ollama's own names hold colons too.
_PREFIX = re.compile(r"^(?:(?:anthropic|openai|openai-chat|gemini|bedrock):)?(?:models/)?")
_SELLERS_SPELLINGS = {
    r"^([a-z-]+\.)+|^databricks-": "",  # A region and a maker, or a seller.
    r"(-v\d+)?[:@].*": "",  # A revision or a variant.
    r"^(gpt|gemini)-(\d)-(\d)\b": r"\1-\2.\3",
    r"^claude-([4-9](\.\d)?)-([a-z]+)": r"claude-\3-\1",
}


class Prices:
    """List prices, with `own` rates by model before them. A model is named with or without its provider."""

    def __init__(self, own: Mapping[str, Rates] | None = None) -> None:
        self._own: dict[str, Rates] = {}
        for model, given in (own or {}).items():
            rates = Rates.model_validate(given)
            name = _bare_name(model)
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
        self, model: str, when: float | None = None, input_tokens: int = 0, *, like: str | None = None
    ) -> Rates | None:
        """The rates for a prompt of this size, at `when` (epoch seconds; now by default). None for an unknown model.

        With `like`, as events give it, the model has that one's rates unless it has own ones.
        """
        names = _spellings(like or model)
        for name in (*_spellings(model), *names):
            if name in self._own:
                return self._own[name]
        if like:
            names.append(_makers_name(like))  # For a seller whose own prices are not listed.
        for name in names:
            rates = listed_rates(name, when or time.time(), input_tokens)
            if rates is not None:
                return rates
        return None

    def unused(self, models: Iterable[str]) -> list[str]:
        """The names among the own rates that price none of `models`, which is how a misspelling shows."""
        used = {name for model in models for name in _spellings(model)}
        return [name for name in self._own if name not in used]


def _bare_name(model: str) -> str:
    return _PREFIX.sub("", model)


def _makers_name(model: str) -> str:
    name = _bare_name(model).lower().rpartition("/")[2]
    for spelling, makers in _SELLERS_SPELLINGS.items():
        name = re.sub(spelling, makers, name)
    return name


def _spellings(model: str) -> list[str]:
    name = _bare_name(model)
    if name == model and ":" in model:
        # What stands before the colon may be a third party's provider.
        return [name, model.partition(":")[2]]
    return [name]
