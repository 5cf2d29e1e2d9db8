"""The service's work, apart from HTTP."""

import asyncio
import random
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from ...core.errors import InputError, ServerError
from ...core.files.reader import Reader
from ...core.judgments import Judgments
from ...core.options import Reading
from ...core.products import DEFAULT_FIELDS
from ...core.queries import stable_hash
from ...core.tables import JUDGMENTS, PAIRS
from ...labeling.batch import Labeled, Watch, label
from ...labeling.choice import choose_judge
from ...labeling.live import LiveJudge
from ...labeling.options import JudgeOptions
from ...labeling.store.products import Fields
from ...labeling.store.store import Store
from .jobs import Jobs
from .options import Serving
from .shapes import Judgment, LabelRequest
from .shelf import Shelf, texts_of

REVIEW_POOL, REVIEW_BATCH, RANDOM_SHARE = 2000, 20, 0.25


class Desk:
    def __init__(
        self, serving: Serving, judging: JudgeOptions, store: Store, reading: Reading | None
    ) -> None:
        self.store, self.judge = store, choose_judge(store.judges, judging)
        with Reader(reading) as reader:
            self.shelf = Shelf(self.judge.manifest.fields, store.products, serving.catalog, reader)
        store.judges.add(self.judge)
        self.labels = store.labels(self.judge)
        self.live = LiveJudge(self.judge, judging, store, serving.most_waiting)
        with suppress(ServerError):  # stored labels are served until the server is up
            self.live.connect()
        self.jobs = Jobs(Path(f"{store.path or 'shelfjudge'}.jobs"), self._label_file)

    async def score(self, query: str, products: Sequence[Fields]) -> pl.DataFrame:
        texts = texts_of(products, self.judge.manifest.fields)
        if None in texts:
            fields = ", ".join(self.judge.manifest.fields)
            raise InputError(f"Product {texts.index(None)} has no text. The judge reads {fields}.")
        return await self.live.label(query, [text or "" for text in texts])

    async def label(self, request: LabelRequest) -> list[dict[str, Any]]:
        query, market = request.query, request.market
        ids = [str(product.product_id) for product in request.products]
        products = [self.shelf.fields_of(product.model_extra or {}) for product in request.products]
        found = await self.score(query, products)
        hashes = dict(zip(ids, found["product_hash"], strict=True))
        if renamed := self.labels.unremembered(query, market, hashes):
            latest = {(market, i): p for i, p in zip(ids, products, strict=True) if i in renamed}
            await asyncio.to_thread(self._remember, query, market, renamed, latest)
        rows = found.drop("product_hash", *(() if found["error"].count() else ["error"])).to_dicts()
        return [{"query": query, "product_id": i, **row} for i, row in zip(ids, rows, strict=True)]

    def _remember(self, query: str, market: str, hashes: dict[str, int], products: dict) -> None:
        self.store.products.save(products)
        self.labels.remember(query, market, hashes)

    def add_judgments(self, given: Sequence[Judgment]) -> int:
        known = self.shelf.get([(one.market, str(one.product_id)) for one in given])
        seen = texts_of(
            [known.get((one.market, str(one.product_id)), {}) for one in given], DEFAULT_FIELDS
        )
        rows = pl.DataFrame([one.model_dump() | {"grade": str(one.grade)} for one in given])
        hashes = pl.Series([text and stable_hash(text) for text in seen], dtype=pl.Int64)
        read = Reader().read(rows.with_columns(product_hash=hashes), JUDGMENTS)
        return self.store.judgments.add(Judgments.of(read, self.judge.manifest.scale))

    def to_review(self) -> list[dict[str, Any]]:
        """Unjudged pairs, without the model's answer: a uniform share, and the least certain."""
        pool = self.labels.sample_unjudged(REVIEW_POOL).with_columns(pl.col("market").fill_null(""))
        known = self.shelf.get(pool.select("market", "product_id").rows())
        chances = pl.col([f"p_{name}" for name in self.judge.manifest.scale.names])
        rows = pool.select("query", "market", "product_id", pl.max_horizontal(chances)).rows()
        rows = [row for row in rows if row[1:3] in known]
        drawn = round(RANDOM_SHARE * min(REVIEW_BATCH, len(rows)))
        doubtful = sorted(rows[drawn:], key=lambda row: row[3])[: REVIEW_BATCH - drawn]
        batch = [
            {"query": query, "market": market, "product_id": product}
            | {"product": known[market, product], "at_random": number < drawn}
            for number, (query, market, product, _) in enumerate(rows[:drawn] + doubtful)
        ]
        random.shuffle(batch)
        return batch

    def _label_file(self, pairs: Path, out: Path, watch: Watch) -> Labeled:
        catalog, first = self.shelf.catalog, self.judge.manifest.fields[0]
        if catalog is not None and first in Reader().read(pairs, PAIRS).columns:
            catalog = None
        return label(
            pairs,
            catalog=catalog,
            judge=self.judge,
            store=self.store.location,
            out=out,
            engines=self.live.engines,
            watch=watch,
        )
