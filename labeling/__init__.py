"""Judges, the label store, and the jobs between them."""

from typing import TYPE_CHECKING

from ..core.lazy import lazy_exports

if TYPE_CHECKING:
    from .exchange import export as export
    from .exchange import import_judgments as import_judgments
    from .inspection import show_judge as show_judge
    from .inspection import use_judge as use_judge
    from .job import estimate as estimate
    from .job import label as label
    from .options import JudgeOptions as JudgeOptions
    from .store import Store as Store

__getattr__ = lazy_exports(
    __name__,
    {
        "JudgeOptions": ".options",
        "Store": ".store",
        "estimate": ".job",
        "export": ".exchange",
        "import_judgments": ".exchange",
        "label": ".job",
        "show_judge": ".inspection",
        "use_judge": ".inspection",
    },
)
