"""LambdaRank on σ(C)·E: engagement, labels, features, training, sweeps and exports."""

from typing import TYPE_CHECKING

from ..core.lazy import lazy_exports

if TYPE_CHECKING:
    from .export import export_ranker as export_ranker
    from .lists import Study as Study
    from .model import Ranker as Ranker
    from .options import Designing as Designing
    from .options import Engaging as Engaging
    from .options import Sources as Sources
    from .sweeping import sweep as sweep
    from .train import train_ranker as train_ranker

__getattr__ = lazy_exports(
    __name__,
    {
        "Designing": ".options",
        "Engaging": ".options",
        "Ranker": ".model",
        "Sources": ".options",
        "Study": ".lists",
        "export_ranker": ".export",
        "sweep": ".sweeping",
        "train_ranker": ".train",
    },
)
