"""What warmprefix requests cost, in dollars."""

from ._meter import Meter, cost
from ._prices import Prices
from ._rates import Rates

__all__ = ["Meter", "Prices", "Rates", "cost"]
