"""Get an engine for a judge, and make sure of it before it stores a label."""

from collections.abc import Sequence

from .canaries import check_canaries, saved_canaries, sing
from .engines import Engine
from .judge import Judge
from .store.judges import StoredJudges


def checked_engine(
    judge: Judge, servers: Sequence[str], stored: StoredJudges, keep: bool
) -> Engine:
    """With `keep`, an untrained judge's first canary values go in the store for later runs."""
    expected = saved_canaries(judge) or stored.canaries(judge)
    if servers:
        from .serving.client import connect

        engine, heard = connect(judge, servers, expected)
    else:
        engine = judge.load()
        heard = sing(judge, engine)
        check_canaries(judge, heard, expected or heard, "This machine")
    if keep and not expected:
        stored.keep_canaries(judge, heard)
    return engine
