"""Human judgments in the store."""

import logging
from datetime import UTC, datetime

import polars as pl
from sqlalchemy import case, delete, func, select

from ...core.errors import InputError
from ...core.judgments import Judgments
from ...core.numbers import as_flag
from ...core.scales import Scale, load_scale
from ...core.tables import FILE, ROW
from .database import Database, replacing
from .schema import judgments, scales

log = logging.getLogger(__name__)

_PAIR = ["query_key", "market", "product_id"]
_SCHEMA = {
    **dict.fromkeys(["query", *_PAIR, "rater"], pl.String),
    "level": pl.Float64,
    "product_hash": pl.Int64,
    "at_random": pl.Boolean,
    "judged_at": pl.Datetime("us", "UTC"),
}


class StoredJudgments:
    def __init__(self, database: Database) -> None:
        self._database = database

    def scales(self) -> dict[str, Scale]:
        with self._database.connect() as connection:
            rows = connection.execute(select(scales))
            return {name: Scale.parse(fields, self._database.name) for name, fields in rows}

    def add(self, new: Judgments) -> int:
        """Keep them all or none. A rater's new grade for a pair replaces their earlier one."""
        if self.scales().get(new.scale.name, new.scale) != new.scale:
            raise InputError(f"The store has another scale named {new.scale.name}. Rename yours.")
        given = [name for name in _SCHEMA if name in new.frame and name != "judged_at"]
        blank = pl.DataFrame(schema=_SCHEMA)
        frame = pl.concat([blank, new.frame.select(given)], how="diagonal_relaxed").with_columns(
            pl.col("market", "rater").fill_null(""), as_flag("at_random")
        )
        frame = frame.unique([*_PAIR, "rater", "level"], keep="first", maintain_order=True)
        # A file that grades a pair twice holds two opinions, and neither may be lost.
        turn = pl.int_range(pl.len()).over(*_PAIR, "rater")
        if repeats := len(frame.filter(turn > 0)):
            log.warning(f"{repeats:,} grades conflict with an earlier row. Both are kept.")
        rater = pl.when(turn > 0).then(pl.format("{}#{}", "rater", turn + 1)).otherwise("rater")
        rows = frame.with_columns(rater=rater, judged_at=datetime.now(UTC)).to_dicts()
        upsert = self._database.insert(judgments).values(scale=new.scale.name)
        latest = {
            name: upsert.excluded[name] for name in ("query", "level", "at_random", "judged_at")
        }
        # Importing the same grade again without a catalog doesn't forget what the rater saw.
        same = judgments.c.level == upsert.excluded.level
        seen = func.coalesce(upsert.excluded.product_hash, case((same, judgments.c.product_hash)))
        with self._database.write() as connection:
            scale = {"name": new.scale.name, "definition": new.scale.model_dump(mode="json")}
            connection.execute(self._database.insert(scales).on_conflict_do_nothing(), scale)
            connection.execute(replacing(upsert, **latest, product_hash=seen), rows)
        return len(rows)

    def remove(self, scale: Scale, *key: str) -> int:
        """The key is a normalised query, a market, a product's id and a rater."""
        same = dict(zip([*_PAIR, "rater"], key, strict=True))
        with self._database.write() as connection:
            return connection.execute(
                delete(judgments).filter_by(scale=scale.name, **same)
            ).rowcount

    def all(self, scale: str | None = None) -> Judgments:
        """Every judgment on one scale, which must be named where the store has several."""
        known = self.scales()
        names = [scale if scale in known else load_scale(scale).name] if scale else list(known)
        if len(names) != 1 or names[0] not in known:
            raise InputError(
                f"{self._database.name} has judgments on the scales: {', '.join(known)}. "
                "Choose one with --scale."
                if known
                else f"{self._database.name} has no judgments. `shelfjudge store import` adds them."
            )
        query = select(*judgments.c[tuple(_SCHEMA)]).filter_by(scale=names[0])
        frame = pl.concat(self._database.frames(query.order_by(*judgments.primary_key), _SCHEMA))
        frame = frame.with_row_index(ROW, 1).with_columns(
            pl.col("market", "rater").replace("", None), pl.lit(self._database.name).alias(FILE)
        )
        return Judgments(frame, known[names[0]], self._database.name)
