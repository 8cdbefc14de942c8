"""What warmprefix requests cost, in dollars."""

from ._budget import Budget, BudgetError
from ._meter import Meter, cost
from ._prices import Charge, Prices
from ._rates import Rates

__all__ = ["Budget", "BudgetError", "Charge", "Meter", "Prices", "Rates", "cost"]
