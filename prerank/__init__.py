"""ASMOL, a two-tower pre-ranker that learns from all scenarios which items to keep."""

from typing import TYPE_CHECKING

from ..core.lazy import lazy_exports

if TYPE_CHECKING:
    from .ablation import ablate as ablate
    from .corpus import Experiment as Experiment
    from .export import export_preranker as export_preranker
    from .model import PreRanker as PreRanker
    from .options import Inputs as Inputs
    from .options import Objective as Objective
    from .train import train_preranker as train_preranker

__getattr__ = lazy_exports(
    __name__,
    {
        "Experiment": ".corpus",
        "Inputs": ".options",
        "Objective": ".options",
        "PreRanker": ".model",
        "ablate": ".ablation",
        "export_preranker": ".export",
        "train_preranker": ".train",
    },
)
