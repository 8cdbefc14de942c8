"""What is known of a model, whichever API serves it."""

from typing import Annotated, Literal

from pydantic import Field

from ._model import Frozen

Tokens = Annotated[int, Field(ge=0, strict=True)]
Size = Annotated[int, Field(gt=0, strict=True)]
Price = Annotated[float, Field(ge=0, strict=True, allow_inf_nan=False)]


class Lifetime(Frozen):
    """A lifetime that a model's entries can have."""

    seconds: Size
    """How long an unread entry lasts, at the least."""
    write_price: Price | None = None
    longest: Size | None = None
    """After how many seconds it is certainly gone."""


class PriceTier(Frozen):
    """A prompt above so many tokens multiplies the price of the whole request's input."""

    above_tokens: Size
    factor: Price


class ModelProfile(Frozen):
    """One model's facts. Prices are in units of a plain input token, and None means unknown."""

    name: str = ""
    """The model whose facts these are: the one that `like` names, if the configuration has that."""
    maker: str = ""
    """"anthropic", "openai", "google", "amazon" or "alibaba". Empty for a model that is not in the table."""

    max_input_tokens: Size | None = None
    """The longest prompt that it takes."""
    max_output_tokens: Size | None = None
    """An output limit that it is sure to take."""

    caching: Literal["automatic", "marked", "either", "breakpoints"] = "automatic"
    """It caches any prefix by itself; only at markers; in both ways; or at markers and the end of each request."""
    min_cache_tokens: Tokens = 0
    """The shortest prompt that it caches, or 0 if that is not known."""
    slack_tokens: Tokens = 0
    """How much of a cached prompt it may process again on a hit."""
    lifetimes: tuple[Lifetime, ...] = ()
    """From the shortest."""
    read_price: Price | None = None
    storage_price: Price | None = None
    """Of holding a token in a stored cache for an hour."""
    storage_dollars: Price | None = None
    """The same in dollars per million tokens, where it does not move with the price of input."""
    price_tiers: tuple[PriceTier, ...] = ()
    takes_stored_cache: bool = False
    caches_instructions: bool = True
    """False where instructions that are given beside the messages go after them, and so are never cached."""

    binds_thinking: bool = False
    """Its thinking is valid only behind the prefix that it was made with."""
    keeps_thinking: bool = False
    """Its earlier thinking, and the cache behind that, survive a user message in mid-turn."""
    needs_signatures: bool = False
    """It refuses a call of the present turn that has no signature."""

    appends_tools: bool = False
    """Tools can be added in mid-conversation."""
    defers_tools: bool = False
    """It can search for tools that are left out of its prompt."""
    appends_effort: bool = False
    """Its effort can be changed in mid-conversation."""
    default_effort: str = ""
    """The effort of a request that names none. Empty if that is not known."""
    note_role: Literal["user", "system"] = "user"
    """The highest role that it honours in mid-conversation."""
    distrusts_results: bool = False
    """It may ignore a note that arrives inside a tool's result."""
    takes_prefill: bool = True
    """A request may end with the model's own text."""
    takes_mixed_turns: bool = True
    """A tool's result may share its turn with text and files."""
    takes_files_in_results: bool = True
    takes_output_schema: bool = False
    takes_schema_with_tools: bool = True

    def lifetime(self, seconds: int) -> Lifetime:
        """The terms of an entry that lasts so long. They are unknown if the model has no such lifetime."""
        for lifetime in self.lifetimes:
            if lifetime.seconds == seconds:
                return lifetime
        return Lifetime(seconds=seconds)
