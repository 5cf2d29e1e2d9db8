"""Results on standard output, for people or as JSON."""

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ...eval import Interval


def report(as_json: bool, result: dict[str, Any], text: str) -> None:
    print(json.dumps(result) if as_json else text)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Columns that stay whole however narrow the terminal, with users' text as plain text."""
    from rich.cells import cell_len

    lines = [[_printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(c + " " * (w - cell_len(c)) for c, w in zip(line, widths, strict=True)).rstrip()
        for line in lines
    )


def _printable(cell: object) -> str:
    return "".join(char if char.isprintable() else " " for char in str(cell))


def values_of(intervals: dict[str, "Interval"]) -> dict[str, float]:
    return {name: interval.value for name, interval in intervals.items()}


def ends_of(intervals: dict[str, "Interval"]) -> dict[str, list[float | None]]:
    return {name: [interval.low, interval.high] for name, interval in intervals.items()}
