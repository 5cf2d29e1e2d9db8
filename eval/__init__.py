"""Ranking metrics, agreement with human judgments, and their intervals."""

from .agreement import Agreement, evaluate_agreement
from .intervals import Interval
from .runs import Evaluation, evaluate_runs

__all__ = ["Agreement", "Evaluation", "Interval", "evaluate_agreement", "evaluate_runs"]
