"""The features that each endpoint has been seen to refuse."""

import time
from collections.abc import Callable

from ._memory import DAY, Table

_MOST_FEATURES = 256

_expiries = Table[dict[str, float]]()


class Refusals:
    """What one endpoint refuses for one credential and model. The whole process remembers each refusal for a day."""

    def __init__(self, owner: Callable[[], int]) -> None:
        """`owner` gives a `digest` of those three. Most processes never see a refusal, and so never call it."""
        self._owner = owner

    def features(self) -> frozenset[str]:
        """For `PromptCacheHint.refused`."""
        if not _expiries:
            return frozenset()
        now = time.time()
        return frozenset(feature for feature, expires in self._known().items() if expires > now)

    def add(self, feature: str) -> None:
        """Call it once the request has worked without the feature: that is what proves a refusal."""
        expiries = [*self._known().items(), (feature, time.time() + DAY)]
        _expiries.put(self._owner(), dict(expiries[-_MOST_FEATURES:]))

    def _known(self) -> dict[str, float]:
        return _expiries.get(self._owner()) or {}
