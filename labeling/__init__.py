"""Judges, the label store, and the jobs between them."""

from typing import TYPE_CHECKING

from ..core.lazy import lazy_exports

if TYPE_CHECKING:
    from .batch import estimate as estimate
    from .batch import label as label
    from .cascading import fit_cascade as fit_cascade
    from .exchange import export as export
    from .exchange import import_judgments as import_judgments
    from .inspection import show_judge as show_judge
    from .inspection import use_judge as use_judge
    from .options import Cluster as Cluster
    from .options import JudgeOptions as JudgeOptions
    from .options import Shape as Shape
    from .options import Tuning as Tuning
    from .serving.check import check_servers as check_servers
    from .serving.launch import vllm_command as vllm_command
    from .store import Store as Store
    from .stress import stress_judge as stress_judge
    from .training.train import distill_judge as distill_judge
    from .training.train import train_judge as train_judge

__getattr__ = lazy_exports(
    __name__,
    {
        "Cluster": ".options",
        "JudgeOptions": ".options",
        "Shape": ".options",
        "Store": ".store",
        "Tuning": ".options",
        "check_servers": ".serving.check",
        "distill_judge": ".training.train",
        "estimate": ".batch",
        "export": ".exchange",
        "fit_cascade": ".cascading",
        "import_judgments": ".exchange",
        "label": ".batch",
        "show_judge": ".inspection",
        "stress_judge": ".stress",
        "train_judge": ".training.train",
        "use_judge": ".inspection",
        "vllm_command": ".serving.launch",
    },
)
