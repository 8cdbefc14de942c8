"""Finding a model's facts, under any seller's spelling, in `_models.toml` and the user's configuration."""

import re
from functools import cache, lru_cache
from typing import Any

from ._config import Config
from ._profile import ModelProfile

_Row = dict[str, Any]
_Version = tuple[int, ...]

_CONDITIONS = ("since", "before", "name", "seller", "unknown")


def find_profile(
    model: str, config: Config | None = None, *, seller: str = "", default: ModelProfile | None = None
) -> ModelProfile:
    """The facts of a model, named without its provider. Those in `config.models` come before the table's.

    `seller` is one that the spelling may not give away, and `default` stands for a model that is not in the table.
    """
    own = config.facts_of(model) if config else {}
    name = own.pop("like", model)
    profile = _listed(name.lower(), seller) or default or ModelProfile()
    if own:
        profile = ModelProfile.model_validate(dict(profile) | own)
    return profile.model_copy(update={"name": name})


@cache
def _table() -> dict[str, Any]:
    import tomllib  # Here, so that `import warmprefix` stays quick.
    from importlib.resources import files

    return tomllib.loads(files("warmprefix").joinpath("_models.toml").read_text(encoding="utf-8"))


@lru_cache(maxsize=256)
def _listed(name: str, seller: str) -> ModelProfile | None:
    sellers = {seller} | {each for each, spelling in _table()["sellers"].items() if re.search(spelling, name)}
    name = _without_labels(name)
    for family in _table()["families"].values():
        matches = list(re.finditer(family["pattern"], name))
        if matches and not ("unless" in family and re.search(family["unless"], name)):
            version = max(_version(match.groupdict().get("version")) for match in matches)
            return _from_rows([row for row in family["rows"] if _holds(row, name, version, sellers)], family, version)
    return None


def _without_labels(name: str) -> str:
    """The names of a project or of a fine-tune are their owner's choice, and may be those of any model."""
    if name.startswith("ft:"):
        return name.split(":")[1]
    return re.sub(r"^projects/[^/]+/|@\w+$", "", name)


def _holds(row: _Row, name: str, version: _Version, sellers: set[str]) -> bool:
    if version < _version(row.get("since")) or ("before" in row and version >= _version(row["before"])):
        return False
    if "seller" in row and row["seller"] not in sellers:
        return False
    return re.search(row.get("name", ""), name) is not None


def _from_rows(rows: list[_Row], family: dict[str, Any], version: _Version) -> ModelProfile:
    facts: dict[str, Any] = {}
    for row in rows:
        facts |= {fact: value for fact, value in row.items() if fact not in _CONDITIONS}
        facts |= dict.fromkeys(row.get("unknown", ()))
    if version > _version(family.get("newest")):
        facts.pop("note_role", None)  # A model that ignores the role would lose its notes without a word.
    return ModelProfile.model_validate(facts)


def _version(text: str | None) -> _Version:
    """Empty, and so below every version, for none."""
    if not text:
        return ()
    major, minor, *_ = [*map(int, re.findall(r"\d+", text)), 0]
    return major, minor
