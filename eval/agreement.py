"""How often a judge gives the grade that people gave, and whether its confidence is earned."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from ..core.errors import InputError
from ..core.files.reader import Reader, Source
from ..core.judgments import Judgments
from ..core.options import Reading
from ..core.scales import Scale
from ..core.tables import GRADES, fold
from .intervals import Interval, bootstrap_interval
from .matching import PAIR, TrainedOn, chances_of, common_scale, pooled, topic, unseen

CALIBRATION_BINS = 10
MOST_GROUPS = 1000


@dataclass(frozen=True)
class Agreement:
    pairs: int
    accuracy: Interval
    kappa: Interval  # Cohen's
    weighted_kappa: Interval  # with quadratic weights
    macro_f1: float
    f1: dict[str, float]  # for each grade that either side gave
    calibration_error: float | None  # where the labels have probabilities
    grades: list[str]
    confusion: list[list[int]]  # a row for each human grade, worst first
    scale: str
    left_out: int = 0  # queries that the judge was trained on
    groups: dict[str, "Agreement"] = field(default_factory=dict)


def evaluate_agreement(
    labels: Source,
    judgments: Source,
    *,
    by: str | None = None,
    scale: str | Scale | None = None,
    trained_on: TrainedOn | None = None,
    reading: Reading | None = None,
) -> Agreement:
    """Over the pairs in both tables. Several raters' grades are averaged, then rounded."""
    with Reader(reading) as reader:
        tables = [reader.read(source, GRADES) for source in (labels, judgments)]
    scale = scale or common_scale(*tables)
    model, human = (Judgments.of(table, scale) for table in tables)
    human, left_out = unseen(human, [model.frame], trained_on)
    both, groups = side_by_side(model, human), {}
    if by:
        column = next((name for name in both.columns if fold(name) == fold(by)), None)
        if column is None or both[column].n_unique() > MOST_GROUPS:
            raise InputError(
                f"--by needs a column with at most {MOST_GROUPS:,} values, not {by!r}. The files "
                f"have: {', '.join(dict.fromkeys(tables[0].columns + tables[1].columns))}."
            )
        parts = both.sort(column).partition_by(column, as_dict=True)
        groups = {
            str(name): measure_agreement(part, human.scale) for (name,), part in parts.items()
        }
    return replace(measure_agreement(both, human.scale), left_out=left_out, groups=groups)


def side_by_side(model: Judgments, human: Judgments) -> pl.DataFrame:
    """A row for each pair that both have. Where columns clash, people's end in `_human`."""
    key = topic(model.frame, human.frame)
    both = pooled(model, key).join(pooled(human, key), PAIR, suffix="_human")
    if both.is_empty():
        raise InputError(f"{model.name} and {human.name} have no pair in common.")
    return both


def whole_levels(levels: pl.Series) -> np.ndarray:
    return np.floor(levels.to_numpy() + 0.5).astype(int)


def measure_agreement(both: pl.DataFrame, scale: Scale) -> Agreement:
    """`both` has a row for each pair: `topic`, `level`, `level_human`, and maybe `p_<grade>`."""
    given, true = whole_levels(both["level"]), whole_levels(both["level_human"])
    queries = both["topic"].rank("dense").to_numpy() - 1
    size = len(scale.grades)
    # Counts for each query, since intervals resample queries.
    counts = np.zeros((queries.max() + 1, size, size))
    np.add.at(counts, (queries, true, given), 1)
    total = counts.sum(axis=0)
    distance = np.abs(np.subtract.outer(range(size), range(size)))
    mentions = total.sum(axis=0) + total.sum(axis=1)
    f1 = {n: float(2 * total[k, k] / mentions[k]) for k, n in enumerate(scale.names) if mentions[k]}
    chances = chances_of(both, scale)
    return Agreement(
        pairs=len(both),
        accuracy=bootstrap_interval(counts, lambda matrix: float(matrix.trace() / matrix.sum())),
        kappa=bootstrap_interval(counts, lambda matrix: _kappa(matrix, distance > 0)),
        weighted_kappa=bootstrap_interval(counts, lambda matrix: _kappa(matrix, distance**2)),
        macro_f1=float(np.mean(list(f1.values()))),
        f1=f1,
        calibration_error=None if chances is None else calibration_error(chances, true),
        grades=scale.names,
        confusion=total.astype(int).tolist(),
        scale=scale.name,
    )


def _kappa(confusion: np.ndarray, penalties: np.ndarray) -> float:
    """From counts, so that a thousand resamples cost no more than one pass over the pairs."""
    chance = np.outer(confusion.sum(axis=1), confusion.sum(axis=0)) / confusion.sum()
    expected = (penalties * chance).sum()
    # Where both sides give one and the same grade, nothing is left to agree on beyond chance.
    return float(1 - (penalties * confusion).sum() / expected) if expected else 0.0


def calibration_error(chances: np.ndarray, true: np.ndarray) -> float:
    """The mean gap between the top grade's probability and how often it is right, in equal bins."""
    sizes, claimed, earned = calibration_bins(chances, true)
    return float(np.average(np.abs(claimed - earned), weights=sizes))


def calibration_bins(chances: np.ndarray, true: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each filled bin's pairs, their top grades' mean probability, and the share that is right."""
    confidence = chances.max(axis=1)
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    _, bins, sizes = np.unique(bins, return_inverse=True, return_counts=True)
    right = chances.argmax(axis=1) == true
    return sizes, np.bincount(bins, confidence) / sizes, np.bincount(bins, right) / sizes
