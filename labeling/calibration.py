"""From a model's logits to a probability for each grade."""

import numpy as np

from ..core.records import Record


class Calibration(Record):
    """An LLM has a logit a grade: `softmax(slope * z + offsets)`.

    A cross-encoder has one, and an ordinal link: `P(above grade k) = σ(slope * z - offsets[k])`.
    """

    slope: float
    offsets: tuple[float, ...]
    fitted: bool = False

    @classmethod
    def neutral(cls, grades: int, ordinal: bool) -> "Calibration":
        if not ordinal:
            return cls(slope=1, offsets=(0.0,) * grades)
        # Published cross-encoders' logits spread over about -10 to 10.
        return cls(slope=0.5, offsets=tuple(2.0 * k - (grades - 2) for k in range(grades - 1)))

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """(pairs, 1 or grades) to (pairs, grades), worst grade first."""
        scaled = self.slope * logits.astype(np.float64)
        if logits.shape[1] > 1:
            return np.exp(log_softmax(scaled + self.offsets))
        above = np.exp(-np.logaddexp(0, self.offsets - scaled))
        return -np.diff(above, axis=1, prepend=1, append=0) + 0.0

    def fit(self, logits: np.ndarray, targets: np.ndarray) -> "Calibration":
        """The most likely calibration for these soft targets, each row of which sums to 1."""
        from scipy.optimize import minimize

        ordinal = logits.shape[1] == 1

        def unpack(free: np.ndarray) -> "Calibration":
            # The slope stays positive, and an ordinal link's offsets stay in order.
            offsets = np.cumsum([free[1], *np.exp(free[2:])]) if ordinal else free[1:]
            return Calibration(slope=np.exp(free[0]), offsets=tuple(offsets), fitted=True)

        def loss(free: np.ndarray) -> float:
            likelihood = targets * np.log(unpack(free).probabilities(logits) + 1e-12)
            # A weak prior keeps a grade that is rare or absent here from becoming impossible.
            return -likelihood.sum() + 0.05 * free @ free

        start = np.zeros(1 + len(self.offsets))
        return unpack(minimize(loss, start, bounds=[(-20, 20)] * len(start)).x)


def log_softmax(logits: np.ndarray) -> np.ndarray:
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
