"""Options for reading tables and logs. The command line takes its flags from these fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from .errors import InputError


@dataclass(frozen=True)
class Reading:
    column: Annotated[Sequence[str], "Say which column is which, as in title=Name."] = ()
    encoding: Annotated[str | None, "The text files' encoding, if not UTF-8, UTF-16 or cp1252."] = (
        None
    )
    queries: Annotated[str | None, "A table of query_id and query, for files with only ids."] = None


@dataclass(frozen=True)
class Logging:
    """Which events of a search log count."""

    action: Annotated[Sequence[str], "Map an action, as in quick_view=click or hover=ignore."] = ()
    where: Annotated[str | None, "Keep the events that meet this SQL: is_ad = 'false'."] = None
    since: Annotated[str | None, "Keep events from this UTC day or time on."] = None
    until: Annotated[str | None, "Keep events before this UTC day or time."] = None
    user_cap: Annotated[int, "The most searches that count for a user in a day."] = 200
    credit_days: Annotated[float, "How long after a search its carts and purchases count."] = 7.0

    def __post_init__(self) -> None:
        if self.user_cap < 1 or not 0 < self.credit_days <= 3650:
            raise InputError("--user-cap is 1 or more, and --credit-days above 0 and up to 3650.")
