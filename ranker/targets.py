"""The label σ(C; α, β) · E, as the whole numbers that LightGBM needs."""

import numpy as np
import polars as pl

# With five levels and the default gains, most small labels would round to 0.
LEVELS = 1000


def sigma(content: np.ndarray, alpha: float, beta: float) -> np.ndarray:
    return 1 / (1 + np.exp(-alpha * (content - beta))) if alpha else content


def regions(alpha: float, beta: float) -> tuple[float, float] | None:
    """c1 and c2, where the slope is 1: R1 lies below c1, and R3 from c2. It needs α > 4."""
    if alpha <= 4:
        return None
    reach = 2 * float(np.arccosh(np.sqrt(alpha) / 2)) / alpha
    return beta - reach, beta + reach


def levels(target: np.ndarray, topic: pl.Series) -> np.ndarray:
    """Scaled so that each query's best product has the top level. NaN, a failed label, stays."""
    frame = pl.DataFrame({"target": target, "topic": topic}).fill_nan(None)
    share = (pl.col("target") / pl.max("target").over("topic")).fill_nan(0)
    return frame.select((LEVELS * share).round()).to_series().to_numpy()
