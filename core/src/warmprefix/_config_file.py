"""Reading our section of a YAML or TOML file."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ._errors import ConfigError

MAX_CONFIG_BYTES = 4 * 2**20
_SECTION = "context"


def read_text(file: Path) -> str:
    try:
        if file.stat().st_size > MAX_CONFIG_BYTES:
            raise OSError(f"it is larger than {MAX_CONFIG_BYTES // 2**20} MiB; move long text to layer files")
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise ConfigError(f"Cannot read the configuration {file}: {error}") from None


def our_section(file: Path, text: str) -> dict[Any, Any]:
    """The `context` section, or the whole file if it has none."""
    section = document = _parse(file, text)
    if isinstance(document, dict) and _SECTION in document:
        section = document[_SECTION]
        stray = next(_stray_keys(document), None)
        if stray:
            raise ConfigError(
                f"{file}: '{stray}' stands beside '{_SECTION}', where it would be ignored. "
                f"Indent it under '{_SECTION}', or in TOML name it '{_SECTION}.{stray}'."
            )
    if not isinstance(section, dict | None):
        raise ConfigError(f"{file}: expected keys and values under '{_SECTION}'.")
    return section or {}


def _stray_keys(document: dict[Any, Any]) -> Iterator[str]:
    """The rest of the file is the application's, so only what is plainly ours counts."""
    yield from (key for key in ("prompt_cache", "cache_ttl_override") if key in document)
    layers = document.get("layers")
    for layer in layers if isinstance(layers, list) else ():
        if isinstance(layer, dict) and "id" in layer and ("text" in layer or "file" in layer):
            yield "layers"
    if document[_SECTION] is None and isinstance(document.get("plugins"), dict):
        yield "plugins"


def _parse(file: Path, text: str) -> Any:
    import yaml

    try:
        if file.suffix.lower() == ".toml":
            return tomllib.loads(text)
        loader = yaml.SafeLoader(text)
        root = loader.get_single_node()
        if root is None:
            return None
        _refuse_repeated_keys(root)
        return loader.construct_document(root)
    except RecursionError:
        raise ConfigError(f"{file} nests too deeply. A configuration needs four levels.") from None
    except (ValueError, yaml.YAMLError) as error:
        raise ConfigError(f"Cannot read the configuration {file}: {error}") from None


def _refuse_repeated_keys(root: Any) -> None:
    """PyYAML keeps the last of two equal keys without a word."""
    sections = [(key, value) for key, value in root.value if key.value == _SECTION] if root.id == "mapping" else []
    waiting = [type(root)(root.tag, sections)] if sections else [root]
    visited = set()  # Aliases can name one node a billion times.
    while waiting:
        node = waiting.pop()
        if node in visited:
            continue
        visited.add(node)
        if node.id == "sequence":
            waiting += node.value
        elif node.id == "mapping":
            names = set()
            for key, value in node.value:
                name = str(key.value)
                if name in names and name != "<<":
                    raise ValueError(f"line {key.start_mark.line + 1} repeats the key {name!r}. Merge the two.")
                names.add(name)
                waiting.append(value)
