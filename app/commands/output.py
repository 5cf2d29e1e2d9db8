"""Results on standard output, for people or as JSON."""

import json
from collections.abc import Iterable, Sequence
from typing import Any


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
