"""What policies keep in a conversation. It is saved with the next record, and forks in this process share it."""

import copy
import threading
from collections.abc import Mapping
from typing import Any

from .._state.records import StateChange

Values = dict[str, dict[str, Any]]


class PolicyValues:
    def __init__(self, saved: Mapping[str, dict[str, Any]]) -> None:
        self.lock = threading.RLock()
        """Held while a policy has its value."""
        self.by_policy: Values = copy.deepcopy(dict(saved))

    def onto(self, change: StateChange, saved: Mapping[str, dict[str, Any]]) -> StateChange:
        """The change, with the values if they differ from the `saved` ones."""
        if not self.by_policy:
            return change
        with self.lock:
            values = {name: copy.deepcopy(value) for name, value in self.by_policy.items() if value}
        return change if values == saved else change.model_copy(update={"policy_values": values})
