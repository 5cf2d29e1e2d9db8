"""`shelfjudge serve`."""

from ...core.options import Reading
from ...labeling.options import DEFAULT_STORE, JudgeOptions
from ..service.options import Serving
from .options import StoreOption, with_groups


@with_groups
def serve(
    serving: Serving, judging: JudgeOptions, reading: Reading, store: StoreOption = DEFAULT_STORE
) -> None:
    """Serve labels over REST, with background jobs and a page for human review."""
    from ..service import server

    server.serve(serving, judging, store, reading)
