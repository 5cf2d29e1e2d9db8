"""What the page is made of."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure

from ...core.origins import Origin


@dataclass(frozen=True)
class Section:
    title: str
    note: str  # how to read it
    data: str  # what it was made from
    origin: Origin | None  # None for a result that didn't record one
    rows: Sequence[Sequence[object]] = ()  # a table, with its header first
    figure: Figure | None = None


@dataclass(frozen=True)
class Gap:
    """A part that the project doesn't have yet, and how to get it."""

    title: str
    advice: str
