"""Run the shop for a while, and keep its log."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

from ...core.errors import InputError
from ...core.files.reader import Reader, Source
from ...core.files.spool import Spool
from ...core.files.writer import check_destination, whole_file, write_table
from ...core.options import Reading
from ...core.origins import MARKER
from .shoppers import Shoppers
from .world import from_judgments, made_up

CELLS_AT_ONCE = 1_000_000  # searches times candidates
SEARCHES_A_USER = 5


@dataclass(frozen=True)
class Shop:
    catalog: pl.DataFrame
    judgments: pl.DataFrame
    events: pl.LazyFrame
    candidates: pl.LazyFrame
    hidden: pl.DataFrame  # each pair's true `attractiveness`: to check methods, never to train

    def save(self, out: str | Path, *inputs: object) -> None:
        paths = {name: Path(out) / f"{name}.parquet" for name in vars(self) if name != "hidden"}
        for path in paths.values():
            check_destination(path, *inputs)
            if path.exists() and not (Path(out) / MARKER).exists():
                raise InputError(f"{path} is not from a simulation. Choose another --out.")
        self.mark(Path(out))
        for name, path in paths.items():
            write_table(getattr(self, name), path)

    def mark(self, folder: Path) -> None:
        made_up = "catalog, judgments, " if "rater" in self.judgments else ""
        with whole_file(folder / MARKER) as note:
            note.write(f"The {made_up}events and candidates here are simulated.\n".encode())


def simulate(
    judgments: Source | None = None,
    catalog: Source | None = None,
    *,
    scale: str | None = None,
    products: int = 2000,
    queries: int = 300,
    list_size: int = 300,
    searches: int = 20_000,
    days: int = 28,
    seed: int = 0,
    reading: Reading | None = None,
) -> Shop:
    """Over real judgments, or else over a made-up catalog of `products` and `queries`."""
    random = np.random.default_rng(seed)
    if judgments is not None:
        with Reader(reading) as reader:
            world = from_judgments(reader, judgments, catalog, scale, random)
    elif catalog is not None:
        raise InputError("Shoppers need to know what is relevant in a catalog: add --judgments.")
    else:
        world = made_up(products, queries, list_size, random)
    shoppers = Shoppers(world, searches // SEARCHES_A_USER + 1, days, random)
    events, candidates = Spool(), Spool()
    step = max(1, CELLS_AT_ONCE // int(np.max(world.lists["query"].unique_counts().to_numpy())))
    for first in range(0, searches, step):
        done, seen = shoppers.search(first, min(step, searches - first))
        events.add(done)
        candidates.add(seen)
    listed = world.catalog
    if judgments is None:
        # Stars hint at appeal, as they do in real shops; price tells nothing.
        stars = (4 + 0.3 * shoppers.appeal + random.normal(0, 0.4, products)).clip(1, 5).round(1)
        listed = listed.with_columns(
            rating=stars, price=random.lognormal(3.5, 0.7, products).round(2)
        )
    hidden = world.lists.select(
        "query",
        product_id=listed["product_id"].gather(world.lists["product"]),
        attractiveness=expit(shoppers.attraction),
    )
    return Shop(listed, world.judgments, events.scan(), candidates.scan(), hidden)
