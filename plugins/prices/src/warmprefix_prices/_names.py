"""What a model's name says of who sells it, and under which name that seller lists it."""

import re
from typing import NamedTuple

from warmprefix.toolkit import find_profile

# Only these are surely no part of the name: Bedrock's and Ollama's own names hold colons too.
_PREFIX = re.compile(r"^(?:(?:anthropic|openai|openai-chat|gemini|bedrock):)?(?:models/)?")
# A model's id on Bedrock, which may be the end of an ARN. A region, or `global`, may come before its maker.
_BEDROCK_ID = re.compile(
    r"(?:^|/)(?:(?P<region>[a-z-]+)\.)?"
    r"(?P<id>(?P<maker>anthropic|amazon|openai|meta|mistral|deepseek|qwen|google|nvidia|moonshotai"
    r"|writer|xai|zai)\.[^/]+)$"
)
_ON_VERTEX = re.compile(r"(?:^|/)publishers/[^/]+/models/(?P<path>[^/]+)$|^(?P<pinned>[^/@]+@\w+)$")
_SELLERS_SPELLINGS = {
    r"^([a-z-]+\.)+|^databricks-": "",  # A region and a maker, or a seller.
    r"(-v\d+)?[:@].*": "",  # A revision or a variant.
    r"^(gpt|gemini)-(\d)-(\d)\b": r"\1-\2.\3",
    r"^claude-([4-9](\.\d)?)-([a-z]+)": r"claude-\3-\1",
}
_SNAPSHOT = re.compile(r"-(\d{8}|\d{4}-\d\d-\d\d|\d{4}|latest)$")

_OWN_SERVERS = re.compile(r"ollama|vllm|lm.?studio|llama.?(cpp|file)|sglang|oobabooga|triton|^(oss|local|mlx)$")
# The makers' own APIs have no such names: a tag, a file, a repository, or weights that they only give away.
_WEIGHTS = re.compile(r":|gguf|distil|^gpt-oss|^deepseek-r1")
# OpenRouter's names are in lower case. Most on Hugging Face are not, but these are the same on both.
_REPOSITORY = re.compile(r"[A-Z]|^(openai/gpt-oss|google/gemma|microsoft/phi)[^:]*$")
_CLOSED_MAKERS = ("anthropic", "openai", "google")
# LiteLLM's and OpenTelemetry's names for the sellers that the list calls otherwise.
_SELLER_IDS = {
    "vertex_ai": "google",
    "gemini": "google",
    "gcp.gen_ai": "google",
    "together_ai": "together",
    "fireworks_ai": "fireworks",
    "x_ai": "x-ai",
    "xai": "x-ai",
    "azure_ai": "azure",
    "azure.ai.inference": "azure",
    "az.ai.inference": "azure",
}
_ROUTES = ("openrouter", "azure", "groq", "cerebras", *_SELLER_IDS)


class Listing(NamedTuple):
    seller: str | None
    """None for the model's maker."""
    name: str


def listings(model: str, seller: str | None = None) -> list[Listing]:
    """Where its price may be, the likeliest first. Empty for a model that its user may well be hosting."""
    name = bare_name(model).removesuffix("[1m]")  # With that, Claude Code asks for the long window.
    name = name.removeprefix("litellm_proxy/")
    if name.startswith("ft:"):
        return [Listing("openai", name)]
    route = re.match(r"([\w-]+)[/:](.+)", name)
    if _OWN_SERVERS.search(seller or "") or (route and _OWN_SERVERS.search(route[1])):
        return []
    if route and route[1] in _ROUTES:
        seller, name = route[1], route[2]
    elif route and model.startswith(f"{route[1]}:"):
        name = route[2]  # A third party's provider came first. If it was a name, no list has its tag.

    if on_bedrock := _BEDROCK_ID.search(name):
        id = on_bedrock["id"]
        if on_bedrock["region"] == "global":
            return [Listing("aws", f"global.{id}")]
        # The list has one regional price, but not under every region's prefix.
        return [Listing("aws", f"us.{id}"), Listing("aws", id)]
    if on_vertex := _ON_VERTEX.search(name):
        name = on_vertex["path"] or on_vertex["pinned"]
        return [Listing("google", name), Listing("google", name.partition("@")[0])]

    found = []
    if seller:
        found.append(Listing(_SELLER_IDS.get(seller, seller), name))
    if not seller or _is_closed(name):  # What one seller asks for an open model says nothing of another.
        found += _by_name_alone(name)
    return found


def _by_name_alone(name: str) -> list[Listing]:
    if name.startswith(("accounts/fireworks/", "@cf/")):
        return [Listing(None, name)]
    if name.startswith("databricks-"):
        return [Listing("databricks", name)]
    if "/" in name:
        found = [] if _REPOSITORY.search(name) else [Listing("openrouter", name)]
        maker, _, own_name = name.partition("/")
        if maker in _CLOSED_MAKERS and _is_closed(own_name) and ":" not in own_name:
            found.append(Listing(None, own_name))
        return found
    return [] if _WEIGHTS.search(name.lower()) else [Listing(None, name)]


def _is_closed(name: str) -> bool:
    """Whether only its maker, and those who resell it at the maker's price, can run it."""
    return find_profile(name).maker in _CLOSED_MAKERS


def beside(model: str, other: str) -> str:
    """The name of `other`, which a reply gave in its maker's spelling, at the seller of `model`."""
    on_bedrock = _BEDROCK_ID.search(bare_name(model))
    if on_bedrock is None:
        return other
    region = on_bedrock["region"] or "us"
    picked = _BEDROCK_ID.search(other)
    if picked and picked["region"]:
        return other
    id = picked["id"] if picked else f"{on_bedrock['maker']}.{other}"
    return f"{region}.{id}"


def is_same_model(one: str, other: str) -> bool:
    first, second = (_SNAPSHOT.sub("", makers_name(name)).replace(".", "-") for name in (one, other))
    return first == second


def bare_name(model: str) -> str:
    return _PREFIX.sub("", model)


def makers_name(model: str) -> str:
    name = bare_name(model).lower().rpartition("/")[2]
    for spelling, makers in _SELLERS_SPELLINGS.items():
        name = re.sub(spelling, makers, name)
    return name


def spellings(model: str) -> list[str]:
    """The names under which a user may have given its rates."""
    name = bare_name(model)
    if name == model and ":" in model:
        # What comes before the colon may be a third party's provider.
        return [name, model.partition(":")[2]]
    return [name]
