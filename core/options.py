"""Options for reading tables. The command line takes its flags and help from these fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated


@dataclass(frozen=True)
class Reading:
    column: Annotated[Sequence[str], "Say which column is which, as in title=Name."] = ()
    encoding: Annotated[str | None, "The text files' encoding, if not UTF-8, UTF-16 or cp1252."] = (
        None
    )
    queries: Annotated[str | None, "A table of query_id and query, for files with only ids."] = None
