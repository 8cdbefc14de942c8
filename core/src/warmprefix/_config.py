"""Configuration, from keyword arguments or a YAML or TOML file."""

import difflib
import logging
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from . import _config_file, _entry_points
from ._errors import ConfigError, describe
from ._layers import LAST_STABLE_PRIORITY, Layer, OnChange, RenderContext, Role
from ._model import Frozen, unstored_default
from ._profile import ModelProfile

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
    coalesce_seconds: float = unstored_default(10.0, ge=0, le=3600)

    def settings(self, provider: str, model: type[Settings]) -> Settings:
        """The keys that begin with `provider` and an underscore, validated without that beginning."""
        start = provider + "_"
        extra = self.__pydantic_extra__
        own = {key.removeprefix(start): value for key, value in extra.items() if key.startswith(start)}
        try:
            return model.model_validate(own, extra="forbid")
        except ValidationError as error:
            raise ConfigError(f"Fix the configuration: {describe(error, 'prompt_cache.' + start)}.") from None

    def _check_provider_key(self, key: str) -> None:
        provider, _, rest = key.partition("_")
        installed = _entry_points.installed("providers")
        if rest and provider in installed:
            for model in _entry_points.provider_settings(provider):
                self.settings(provider, model)
            return
        defined = (getattr(adapter, "name", "") for adapter in list(_entry_points.defined_adapters))
        if rest and provider in map(_entry_points.provider_of, defined):
            return  # It will come in plugins=[...], and the conversation checks its keys.
        fields = list(type(self).model_fields)
        likely_meant = difflib.get_close_matches(provider, [*fields, *installed, "cache", "ttl"], cutoff=0.75)
        if not rest or likely_meant or provider == "coalesce":
            raise ConfigError(
                f"Fix the configuration: prompt_cache.{key}: unknown key. Use one of "
                f"{', '.join(fields)}, or a key that begins with a provider's name."
            )
        logger.warning("prompt_cache.%s is kept unchecked: no provider %r is installed.", key, provider)


class LayerConfig(Frozen):
    """A layer in a configuration: `Layer`'s keys, with `text` or `file` for its `render`."""

    id: str = Field(min_length=1)
    text: str | None = None
    file: Path | None = None
    role: Role = "system"
    priority: int = LAST_STABLE_PRIORITY
    cacheable: bool | None = unstored_default(None)
    on_change: OnChange = unstored_default("note")
    checkpoint: bool = unstored_default(False)

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.text is None) == (self.file is None):
            raise ValueError("give either text or file")
        return self

    def layer(self) -> Layer:
        return Layer(
            id=self.id,
            render=self._read_file if self.text is None else self.text,
            role=self.role,
            priority=self.priority,
            cacheable=self.cacheable,
            on_change=self.on_change,
            checkpoint=self.checkpoint,
        )

    def _read_file(self, _: RenderContext) -> str:
        assert self.file is not None
        return self.file.read_text(encoding="utf-8-sig")


class _OwnFacts(ModelProfile):
    like: str = Field(default="", min_length=1)


class Config(Frozen):
    """Immutable, hashable settings. A bad key or value raises `ConfigError` when it is built."""

    cache_ttl_override: Annotated[int, Field(gt=0, strict=True)] | None = None
    """The lifetime to ask for, in seconds. By default that is five minutes, or an hour in task mode."""
    prompt_cache: PromptCacheConfig = Field(default_factory=PromptCacheConfig)
    """What to cache, and each provider's own keys."""
    layers: tuple[LayerConfig, ...] = ()
    """Layers, each a dict with an `id` and a `text` or `file`."""
    models: dict[str, dict[str, Any]] = unstored_default({})
    """Facts that no table can know, by a model's name: `like`, another model, and any fields of `ModelProfile`."""
    plugins: dict[str, dict[str, Any]] = Field(default={}, exclude=True, repr=False)
    """Each plugin's settings, under its name. They may hold keys, so they are never saved or printed."""

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            cache_ttl_override: int | None = None,
            prompt_cache: PromptCacheConfig | Mapping[str, Any] = ...,
            layers: Iterable[LayerConfig | Mapping[str, Any]] = (),
            models: Mapping[str, Mapping[str, Any]] = ...,
            plugins: Mapping[str, Mapping[str, Any]] = ...,
        ) -> None: ...

    else:

        def __init__(self, /, **keys: Any) -> None:
            try:
                super().__init__(**keys)
            except ValidationError as error:
                raise ConfigError(f"Fix the configuration: {describe(error)}.") from None
            for key in self.prompt_cache.model_extra:
                self.prompt_cache._check_provider_key(key)
            for name in self.plugins:
                _warn_if_misspelt(name)

    @field_validator("plugins", mode="before")
    @classmethod
    def _empty_sections(cls, plugins: Any) -> Any:
        if not isinstance(plugins, Mapping):
            return plugins
        return {name: {} if settings is None else settings for name, settings in plugins.items()}

    @field_validator("models")
    @classmethod
    def _checked_facts(cls, models: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        """Keys lose their provider, so that a model has one entry, however it is spelt here or at a later load."""
        checked: dict[str, dict[str, Any]] = {}
        for key, given in models.items():
            try:
                facts = _OwnFacts.model_validate(given).model_dump(mode="json", exclude_unset=True)
            except ValidationError as error:
                raise ValueError(describe(error, f"{key}.")) from None
            name = _entry_points.without_provider(key)
            if checked.setdefault(name, facts) != facts:
                raise ValueError(f"{name} has two different entries, and its facts hold on every API. Keep one")
        return checked

    def facts_of(self, model: str) -> dict[str, Any]:
        """What `models` says of a model that is named without its provider, with a chain of `like` followed."""
        facts: dict[str, Any] = {}
        unused = {_entry_points.without_provider(name): own for name, own in self.models.items()}
        while model in unused:
            own = unused.pop(model)
            model = _entry_points.without_provider(own.get("like", model))
            facts = own | facts
            if "like" in own:
                facts["like"] = model
        return facts

    def __hash__(self) -> int:
        return hash((self.cache_ttl_override, self.prompt_cache, self.layers))

    def plugin_settings(self, name: str, model: type[Settings]) -> Settings:
        """That plugin's section of `plugins`, validated. A bad or unknown key raises `ConfigError`."""
        try:
            return model.model_validate(self.plugins.get(name, {}), extra="forbid")
        except ValidationError as error:
            raise ConfigError(f"Fix the configuration: {describe(error, f'plugins.{name}.')}.") from None

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> Self:
        """Read the `context` section of a UTF-8 YAML or TOML file of up to 4 MiB, or the whole file if it has none."""
        file = Path(path)
        return cls._from_text(file, _config_file.read_text(file))

    @classmethod
    def _from_text(cls, file: Path, text: str) -> Self:
        keys = {}
        for key, value in _config_file.our_section(file, text).items():
            # A section with nothing under it reads as null.
            if value is not None or key not in cls.model_fields:
                keys[str(key)] = value
        try:
            config = cls(**keys)
        except ConfigError as error:
            raise ConfigError(f"{file}: {error}") from None

        layers = []
        for layer in config.layers:
            if layer.file:
                layer = layer.model_copy(update={"file": file.absolute().parent / layer.file.expanduser()})
            layers.append(layer)
        return config.model_copy(update={"layers": tuple(layers)})


def _warn_if_misspelt(name: str) -> None:
    """Any name may be that of a plugin object, so only one that is close to an installed plugin's is suspect."""
    installed = _entry_points.installed("plugins")
    likely_meant = difflib.get_close_matches(name, installed, n=1, cutoff=0.8)
    if likely_meant and name not in installed:
        logger.warning("No plugin is named %r, so its settings may be unused. Did you mean %r?", name, likely_meant[0])
