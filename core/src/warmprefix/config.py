"""Configuration, from keyword arguments or a YAML or TOML file."""

import difflib
import logging
import tomllib
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ._model import Frozen
from .errors import ConfigError, describe
from .layers import LAST_STABLE_PRIORITY, Layer, Role
from .plugins import installed_adapters

MAX_CONFIG_BYTES = 4 * 2**20

Settings = TypeVar("Settings", bound=BaseModel)
logger = logging.getLogger("warmprefix")


class PromptCacheConfig(Frozen):
    """Keys beyond these begin with a provider's name and belong to its plugin."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, str | bool | int | float | None] = Field(init=False)

    enabled: bool = True
    history: bool = True
    dynamic: Literal["notes", "system"] = "notes"
    scope: str = ""
    key: str | None = Field(default=None, min_length=1)

    def settings(self, provider: str, model: type[Settings]) -> Settings:
        """The keys that begin with `provider` and an underscore, validated without that beginning."""
        start = provider + "_"
        own = {key.removeprefix(start): v for key, v in self.__pydantic_extra__.items() if key.startswith(start)}
        try:
            return model.model_validate(own, extra="forbid")
        except ValidationError as error:
            raise ConfigError(f"Mend the configuration: {describe(error, 'prompt_cache.' + start)}.") from None

    def _check_provider_keys(self) -> None:
        for key in self.__pydantic_extra__:
            provider, _, rest = key.partition("_")
            adapters = installed_adapters().get(provider) if rest else None
            if adapters:
                for adapter in adapters():
                    self.settings(provider, adapter.Settings)
                continue
            known = [*type(self).model_fields, *installed_adapters(), "cache", "ttl"]
            if not rest or difflib.get_close_matches(provider, known, cutoff=0.75):
                raise ConfigError(
                    f"Mend the configuration: prompt_cache.{key}: unknown key. Use one of "
                    f"{', '.join(type(self).model_fields)}, or a key that begins with a provider's name."
                )
            logger.warning("prompt_cache.%s is kept unchecked: no provider %r is installed.", key, provider)


class LayerConfig(Frozen):
    id: str = Field(min_length=1)
    text: str | None = None
    file: Path | None = None
    role: Role = "system"
    priority: int = LAST_STABLE_PRIORITY

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.text is None) == (self.file is None):
            raise ValueError("give either text or file")
        return self

    def layer(self) -> Layer:
        file = self.file
        render = self.text if file is None else lambda _: file.read_text(encoding="utf-8-sig")
        return Layer(id=self.id, render=render, role=self.role, priority=self.priority)


class Config(Frozen):
    cache_ttl_override: Annotated[int, Field(gt=0, strict=True)] | None = None
    prompt_cache: PromptCacheConfig = Field(default_factory=PromptCacheConfig)
    layers: tuple[LayerConfig, ...] = ()

    def __init__(self, /, **keys: Any) -> None:
        try:
            super().__init__(**keys)
        except ValidationError as error:
            raise ConfigError(f"Mend the configuration: {describe(error)}.") from None
        self.prompt_cache._check_provider_keys()

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> Self:
        """Read the `context` section of a YAML or TOML file, or the whole file if it has none."""
        file = Path(path)
        document = _read(file)
        keys = document.get("context", document) if isinstance(document, dict) else document
        if not isinstance(keys, dict | None):
            raise ConfigError(f"{file}: expected keys and values under 'context'.")
        try:
            # A section with nothing under it reads as null.
            config = cls(**{str(k): v for k, v in (keys or {}).items() if v is not None or k not in cls.model_fields})
        except ConfigError as error:
            raise ConfigError(f"{file}: {error}") from None
        folder = file.absolute().parent
        layers = tuple(
            layer.model_copy(update={"file": folder / layer.file.expanduser()}) if layer.file else layer
            for layer in config.layers
        )
        return config.model_copy(update={"layers": layers})


def _read(file: Path) -> Any:
    import yaml

    try:
        if file.stat().st_size > MAX_CONFIG_BYTES:
            raise ValueError(f"it is larger than {MAX_CONFIG_BYTES // 2**20} MiB; move long text to layer files")
        text = file.read_text(encoding="utf-8-sig")
        return tomllib.loads(text) if file.suffix.lower() == ".toml" else yaml.safe_load(text)
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise ConfigError(f"{file} nests too deeply. A configuration needs four levels.") from None
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise ConfigError(f"Cannot read the configuration {file}: {error}") from None
