"""Sparse features: how a query's words meet each field of a product."""

import math
from collections.abc import Iterable

import polars as pl

from ..core.files.reader import as_text
from ..core.records import Record
from ..core.words import NUMBER, length, spaced, terms

FIELDS = {
    "title": ("title",),
    "brand": ("brand",),
    "attributes": ("color", "category"),
    "body": ("bullet_points", "description"),
}
FIELD_CHARACTERS = 500
K1, B = 1.2, 0.75
TEXT_FEATURES = [
    *(f"{field}_{kind}" for field in FIELDS for kind in ("bm25", "coverage")),
    *("title_phrase", "body_phrase", "brand_in_query", "numbers_met", "quantities_met"),
    *("query_words", "title_words"),
]


def field_words(products: pl.DataFrame) -> list[pl.Expr]:
    """Each field, spaced, as `_title` and so on. It is null where a product has no such text."""
    schema, fields = products.schema, []
    for field, columns in FIELDS.items():
        parts = [as_text(name, schema[name], "the products") for name in columns if name in schema]
        text = pl.concat_str(pl.lit(None, pl.String), *parts, separator=" ", ignore_nulls=True)
        fields.append(spaced(text.str.head(FIELD_CHARACTERS).replace("", None)).alias(f"_{field}"))
    return fields


class Statistics(Record):
    """What BM25 knows of the catalog. A ranker keeps it, so later catalogs don't shift features."""

    products: int
    mean_lengths: dict[str, float]
    frequencies: dict[str, int]  # products that hold each term; a term of one product is left out

    @classmethod
    def of(cls, batches: Iterable[pl.DataFrame]) -> "Statistics":
        counts, lengths = [], []
        for batch in batches:
            fields = batch.select(field_words(batch))
            lengths.append(fields.select(length(pl.all())))
            whole = fields.select(all=pl.concat_str(pl.all(), ignore_nulls=True)).with_row_index()
            counts.append(terms(whole, "all").unique(["index", "term"]).group_by("term").len())
        common = pl.concat(counts).group_by("term").sum().filter(pl.col("len") > 1).sort("term")
        sizes = pl.concat(lengths)
        means = {f: max(1.0, sizes.select(pl.mean(f"_{f}")).item() or 1) for f in FIELDS}
        return cls(products=len(sizes), mean_lengths=means, frequencies=dict(common.rows()))

    def idf(self, term: str) -> float:
        holders = self.frequencies.get(term, 1)
        return math.log(1 + (self.products - holders + 0.5) / (holders + 0.5))


def text_features(pairs: pl.DataFrame, statistics: Statistics) -> pl.DataFrame:
    """`pairs` has `query` and the columns of `field_words`. One row for each, in order."""
    queries = pairs.select(pl.col("query").unique()).with_columns(_query=spaced(pl.col("query")))
    asked = terms(queries, "_query")
    weights = pl.Series([statistics.idf(term) for term in asked["term"]], dtype=pl.Float64)
    asked = asked.with_columns(idf=weights, number=pl.col("word").str.contains(NUMBER))
    rows = pairs.lazy().select("query", *(f"_{field}" for field in FIELDS)).with_row_index("row")
    rows = rows.with_columns(
        length(pl.col(f"_{field}")).alias(f"{field}_words") for field in FIELDS
    )

    def count(field: str, what: str) -> pl.Expr:
        return pl.col(f"_{field}").str.count_matches(pl.col(what), literal=True)

    def anywhere(what: str) -> pl.Expr:
        met = count("title", what).fill_null(0) + count("body", what).fill_null(0) > 0
        return pl.when("number", pl.col(what).is_not_null()).then(met)

    shares = {
        "title_phrase": count("title", "phrase") > 0,
        "body_phrase": count("body", "phrase") > 0,
    }
    shares |= {"numbers_met": anywhere("term"), "quantities_met": anywhere("phrase")}
    for field, mean in statistics.mean_lengths.items():
        times, norm = count(field, "term"), 1 - B + B * pl.col(f"{field}_words") / mean
        shares[f"{field}_bm25"] = pl.col("idf") * times * (K1 + 1) / (times + K1 * norm)
        shares[f"{field}_coverage"] = times > 0
    by_term = rows.join(asked.lazy(), "query").select("row", **shares)
    means = by_term.group_by("row").agg(pl.all().mean(), query_words=pl.len())
    joined = rows.join(means, "row", "left", maintain_order="left")
    joined = joined.join(queries.lazy(), "query", "left", maintain_order="left").with_columns(
        pl.col("^.*_bm25$") * pl.col("query_words"),
        brand_in_query=pl.col("_query").str.contains(pl.col("_brand"), literal=True),
    )
    return joined.select(pl.col(TEXT_FEATURES).cast(pl.Float32)).collect(engine="in-memory")
