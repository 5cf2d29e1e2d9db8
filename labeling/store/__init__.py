"""The label store: judges, their labels, and human judgments."""

from .store import Store

__all__ = ["Store"]
