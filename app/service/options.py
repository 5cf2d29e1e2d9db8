"""The service's options and limits."""

from dataclasses import dataclass, field
from typing import Annotated

MOST_PRODUCTS = 1000  # in a request
LONGEST_QUERY, LONGEST_ID, LONGEST_TEXT = 1000, 256, 100_000  # characters
LARGEST_BODY, LARGEST_UPLOAD = 8 << 20, 1 << 30  # bytes
MOST_REQUESTS = 512  # in progress at once
MOST_JOBS = 20  # unfinished


@dataclass(frozen=True)
class Serving:
    host: Annotated[str, "Any address but loopback needs a key."] = "127.0.0.1"
    port: Annotated[int, "The port to listen on."] = 8080
    api_key: Annotated[str | None, "Better given as SHELFJUDGE_API_KEY."] = field(
        default=None, repr=False
    )
    most_waiting: Annotated[int, "New pairs that may wait; past it comes 429."] = 2000
    catalog: Annotated[str | None, "Products for jobs of bare ids, and for review."] = None
