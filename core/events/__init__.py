"""Search logs, from raw events to daily counts, without holding them in memory."""

from .daily import COUNTS, Log, read_log

__all__ = ["COUNTS", "Log", "read_log"]
