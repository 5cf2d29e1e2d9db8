"""A mean over queries from a judge's values on all of them and people's on a random few.

Prediction-powered inference with a tuned weight: PPI++ (Angelopoulos, Duchi and Zrnic, 2023).
"""

import math
from dataclasses import dataclass

import numpy as np

from .intervals import Interval, mean_interval


@dataclass(frozen=True)
class Powered:
    interval: Interval
    human_only: Interval
    judge_only: float  # biased by an unknown amount, so it has no interval
    unexplained: float  # the variance of people's values that the judge's don't account for
    explained: float
    queries: int

    def needed(self, margin: float) -> tuple[int, int]:
        """The queries to judge in all, and to label, for an interval of ± `margin`."""
        allowed = (margin / 1.96) ** 2
        labelled = self.queries
        if (alone := (self.unexplained + self.explained) / allowed) > labelled:
            labelled = math.ceil(4 * alone)  # even judging all would not do, and labels are cheap
        judged = self.unexplained / (allowed - self.explained / labelled)
        # Student's interval needs about two more than a normal one.
        return min(math.ceil(judged) + 2, labelled), labelled


def powered_mean(
    judge: np.ndarray, sampled: np.ndarray, human: np.ndarray, least: float
) -> Powered:
    """`judge` has every query's value. `human` has those of the queries numbered in `sampled`.

    The sample corrects the judge's mean, so a biased judge widens the interval but doesn't move it.
    """
    from scipy.special import stdtrit

    count, guess, spread = len(human), judge[sampled], max(float(judge.var(ddof=1)), 1e-12)
    products = (human - human.mean()) * (guess - guess.mean())
    weight = max(0.0, products.sum() / (count - 1) / spread)
    value = float(human.mean() + weight * (judge.mean() - guess.mean()))
    # Each query's error comes from a weight fitted without it. Its own would flatter it.
    others = ((products.sum() - products * count / (count - 1)) / (count - 2) / spread).clip(0)
    errors = human - human.mean() - others * (guess - guess.mean())
    unexplained = float(errors @ errors) / (count - 1)
    explained = max(0.0, float(human.var(ddof=1)) - unexplained)
    reach = float(stdtrit(count - 2, 0.975)) * math.sqrt(
        unexplained / count + explained / len(judge)
    )
    ends = np.clip([value, value - reach, value + reach], least, 1).tolist()
    alone = mean_interval(human, least, 1)
    return Powered(Interval(*ends), alone, float(judge.mean()), unexplained, explained, len(judge))
