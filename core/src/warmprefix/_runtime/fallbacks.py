"""Going without the features that a server refuses."""

from .._adapter import Adapter
from .._attempt import Attempt
from .._contracts import Request
from .._events import CacheFallback
from .._memory import digest
from .._prompt.output import SCHEMA_FEATURE, schema_feature, strict_tools_feature
from .._prompt.plan_input import PlanInput
from .._refusals import Refusals

# The conversation drops these from its own history, so they say nothing of other requests.
_BOUND_BLOCKS = "bound_blocks"
_PROVIDER_BLOCKS = "provider_blocks"
_OF_SCHEMAS = ("schema", "strict_tools")


def refusals_of(adapter: Adapter) -> Refusals:
    return Refusals(lambda: digest(adapter.cache_owner, adapter.model))


class Fallbacks:
    """The features that one request has gone without. Each is dropped once."""

    def __init__(self, adapter: Adapter, attempt: Attempt) -> None:
        self._adapter = adapter
        self._attempt = attempt
        self._dropped: set[str] = set()
        self._to_remember: list[str] = []
        attempt.on_success(self._remember)

    def after(self, error: Exception, request: Request) -> CacheFallback | None:
        """What to retry without, if the error refuses a feature that has not been dropped yet."""
        attempt = self._attempt
        fallback = (attempt.recover and attempt.recover(error)) or self._adapter.recover(error)
        if fallback is None:
            return None
        feature = _narrowed(fallback.feature, request)
        if feature in self._dropped:
            return None
        self._dropped.add(feature)
        # A retry goes without what `attach` did.
        attempt.stored_seconds = attempt.recover = attempt.observe = None
        if fallback.feature in _OF_SCHEMAS:  # Going without an earlier one did not help, so it is not to blame.
            self._to_remember = [name for name in self._to_remember if not name.startswith(SCHEMA_FEATURE)]
        if fallback.is_lasting and feature not in (_BOUND_BLOCKS, _PROVIDER_BLOCKS):
            self._to_remember.append(feature)
        return fallback

    def _remember(self) -> None:
        for feature in self._to_remember:
            refusals_of(self._adapter).add(feature)

    def applied_to(self, given: PlanInput) -> PlanInput:
        return given._replace(
            fell_back=True,
            refused=given.refused | self._dropped,
            drop_bound=given.drop_bound or _BOUND_BLOCKS in self._dropped,
            drop_provider_blocks=_PROVIDER_BLOCKS in self._dropped,
        )


def _narrowed(feature: str, request: Request) -> str:
    """A schema that cannot be enforced says nothing of other schemas. The output's goes first, then the tools'."""
    if feature == "strict_tools":
        return strict_tools_feature(request.tools)
    if feature != "schema":
        return feature
    return schema_feature(request.output) if request.output else strict_tools_feature(request.tools)
