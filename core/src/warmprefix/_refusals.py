"""The features that each endpoint has been seen to refuse."""

import time
from collections.abc import Hashable

from ._memory import DAY, Table, digest

_MOST_FEATURES = 256

_expiries = Table[dict[str, float]]()


class Refusals:
    """What one endpoint refuses for one credential and model. The whole process remembers each refusal for a day."""

    def __init__(self, *owner: Hashable) -> None:
        self._key = digest(*owner)

    def features(self) -> frozenset[str]:
        """For `PromptCacheHint.refused`."""
        now = time.time()
        return frozenset(feature for feature, expires in (_expiries.get(self._key) or {}).items() if expires > now)

    def add(self, feature: str) -> None:
        """Call it once the request has worked without the feature: that is what proves a refusal."""
        expiries = [*(_expiries.get(self._key) or {}).items(), (feature, time.time() + DAY)]
        _expiries.put(self._key, dict(expiries[-_MOST_FEATURES:]))
