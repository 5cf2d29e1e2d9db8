"""Get an engine for a judge, and make sure of it before it stores a label."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from .canaries import check_canaries, saved_canaries, sing
from .engines import Engine
from .judge import Judge
from .options import JudgeOptions
from .store.judges import StoredJudges


@contextmanager
def checked_engine(
    judge: Judge, options: JudgeOptions, stored: StoredJudges, keep: bool
) -> Iterator[Engine]:
    """With `keep`, an untrained judge's first canary values go in the store for later runs."""
    saved = saved_canaries(judge) or stored.canaries(judge)
    with ExitStack() as stack:
        if options.server:
            from .serving.check import open_server, recognise
            from .serving.client import Fleet

            servers = [
                stack.enter_context(closing(open_server(judge, url, options.server_key)))
                for url in dict.fromkeys(options.server)
            ]
            heard = recognise(judge, servers[0], saved)
            for server in servers[1:]:
                recognise(judge, server, saved or heard)
            engine = Fleet(servers, lambda s: check_canaries(judge, sing(judge, s), heard, s.url))
        else:
            engine = judge.load()
            heard = sing(judge, engine)
            check_canaries(judge, heard, saved or heard, "This machine")
        if keep and not saved:
            stored.keep_canaries(judge, heard)
        yield engine
