"""Ranking metrics, agreement with human judgments, and their intervals."""

from .agreement import Agreement, evaluate_agreement
from .audit import Audit, audit_runs
from .intervals import Interval
from .runs import Evaluation, evaluate_runs

__all__ = [
    "Agreement",
    "Audit",
    "Evaluation",
    "Interval",
    "audit_runs",
    "evaluate_agreement",
    "evaluate_runs",
]
