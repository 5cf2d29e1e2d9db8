"""A progress bar with the rate and the time left, on standard error."""

import logging
import sys
from typing import Any

from tqdm.auto import tqdm


def progress_bar(total: int, unit: str, done: int = 0) -> Any:
    """Shown when the `shelfjudge` logger takes INFO; twice a minute where nobody is watching."""
    return tqdm(
        total=total,
        initial=done,
        unit=f" {unit}",
        disable=not logging.getLogger("shelfjudge").isEnabledFor(logging.INFO),
        mininterval=0.2 if sys.stderr.isatty() else 30,
        smoothing=0.05,
    )
