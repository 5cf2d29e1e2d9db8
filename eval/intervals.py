"""95% intervals. Queries are what is sampled: the pairs of one query move together."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

RESAMPLES = 1000


class Interval(NamedTuple):
    value: float
    low: float | None  # None with fewer than two queries
    high: float | None

    def __format__(self, spec: str) -> str:
        ends = "" if self.low is None else f" ({self.low:{spec}} to {self.high:{spec}})"
        return f"{self.value:{spec}}{ends}"


def mean_interval(values: np.ndarray, least: float = -np.inf, most: float = np.inf) -> Interval:
    """Student's interval. On two runs' differences for each query, it is the paired one."""
    from scipy.special import stdtrit

    mean, count = float(values.mean()), len(values)
    if count < 2:
        return Interval(mean, None, None)
    reach = float(stdtrit(count - 1, 0.975) * values.std(ddof=1) / count**0.5)
    return Interval(mean, max(least, mean - reach), min(most, mean + reach))


def bootstrap_interval(parts: np.ndarray, statistic: Callable[[np.ndarray], float]) -> Interval:
    """For a statistic of counts that add up over queries. `parts` has a row for each query."""
    value, count = statistic(parts.sum(axis=0)), len(parts)
    if count < 2:
        return Interval(value, None, None)
    random = np.random.default_rng(0)
    draws = (
        np.bincount(random.integers(count, size=count), minlength=count) for _ in range(RESAMPLES)
    )
    low, high = np.quantile([statistic(np.tensordot(d, parts, 1)) for d in draws], [0.025, 0.975])
    return Interval(value, float(low), float(high))
