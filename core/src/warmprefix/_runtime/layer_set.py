"""A conversation's layers: the user's, the configuration's, the plugins' and saved texts."""

import logging
from collections.abc import Iterable
from pathlib import Path

from .. import _config_file
from .._config import Config, LayerConfig
from .._errors import ConfigError, LayerError
from .._layers import Layer, RenderContext, merge_layers
from .._state.state import State

logger = logging.getLogger("warmprefix")


class LayerSet:
    def __init__(
        self,
        own: Iterable[Layer],
        configured: tuple[LayerConfig, ...],
        from_plugins: Iterable[Layer],
        saved: Iterable[Layer],
        config_path: Path | None,
        may_read_files: bool,
    ) -> None:
        """Where saved text is what names the files of `configured`, they are never read."""
        self._own = list(own)
        self._from_plugins = list(from_plugins)
        self._saved = {layer.id: layer for layer in saved}
        self._config_path = config_path
        self._may_read_files = may_read_files
        self._config_text: str | None = None
        self._complaint: str | None = None
        self.configured = configured
        self._layers = self._merged(configured)

    def layers(self, state: State) -> tuple[Layer, ...]:
        """A saved text goes when the state loses it, as an omitted plugin's does in a rebuild."""
        kept = (layer for layer in self._layers if layer.id in state.layers or not self._is_saved(layer))
        return tuple(self._with_saved_text(layer, state) for layer in kept)

    def _with_saved_text(self, layer: Layer, state: State) -> Layer:
        """That is the state's, which a rewind may have taken back."""
        last = state.layers.get(layer.id)
        if last is None or layer.render == last.text or not (self._is_saved(layer) or layer.render is _refuse_to_read):
            return layer
        return layer.model_copy(update={"render": last.text})

    @property
    def has_saved_texts(self) -> bool:
        """Whether a saved text stands in for a layer that was not passed again."""
        return any(map(self._is_saved, self._layers))

    def _is_saved(self, layer: Layer) -> bool:
        return self._saved.get(layer.id) is layer

    def _merged(self, configured: Iterable[LayerConfig]) -> tuple[Layer, ...]:
        own = [*self._own, *map(self._configured_layer, configured)]
        return merge_layers(merge_layers(own, self._from_plugins), self._saved.values())

    def _configured_layer(self, configured: LayerConfig) -> Layer:
        layer = configured.layer()
        if configured.file is None or self._may_read_files:
            return layer
        return layer.model_copy(update={"render": _refuse_to_read})

    def reread(self) -> None:
        """Take the layers that the configuration file has now. If it is broken, keep the last good ones."""
        if self._config_path is None:
            return
        try:
            text = _config_file.read_text(self._config_path)
            if text != self._config_text:
                configured = Config._from_text(self._config_path, text).layers
                self._layers = self._merged(configured)
                self.configured = configured
                self._config_text = text
            self._complaint = None
        except (ConfigError, LayerError) as error:
            if str(error) != self._complaint:
                logger.warning("The last good layers of %s are kept. %s", self._config_path, error)
            self._complaint = str(error)


def _refuse_to_read(_: RenderContext) -> str:
    raise ConfigError("it was saved before its file was first read, so the load needs config= again")
