"""One self-contained HTML page on whatever a project has so far."""

from .page import write_report

__all__ = ["write_report"]
