"""What a simulated shop sells and is asked for: made up, or taken from real judgments."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ...core.errors import InputError
from ...core.files.reader import Reader, Source
from ...core.judgments import Judgments
from ...core.origins import SIMULATOR
from ...core.products import DEFAULT_FIELDS, read_with_products
from ...core.scales import ESCI
from ...core.tables import JUDGMENTS

# A thing, the word that some shoppers use for it, and what is sold to go with it.
_THINGS = [
    ("desk", "writing table", "desk mat"),
    ("sofa", "couch", "sofa cover"),
    ("lamp", "light", "lamp shade"),
    ("rug", "carpet", "rug pad"),
    ("mug", "cup", "mug warmer"),
    ("skillet", "frying pan", "skillet lid"),
    ("backpack", "rucksack", "backpack strap"),
    ("sneakers", "trainers", "sneakers insoles"),
    ("jacket", "coat", "jacket hanger"),
    ("kettle", "water boiler", "kettle descaler"),
    ("bookcase", "shelves", "bookcase anchor"),
    ("duvet", "comforter", "duvet cover"),
    ("curtains", "drapes", "curtains rod"),
    ("stroller", "pram", "stroller hook"),
    ("flashlight", "torch", "flashlight battery"),
    ("wardrobe", "closet", "wardrobe hinge"),
    ("suitcase", "luggage", "suitcase tag"),
    ("headphones", "headset", "headphones stand"),
    ("bicycle", "bike", "bicycle lock"),
    ("tent", "shelter", "tent pegs"),
]
_COLORS = ["black", "white", "red", "blue", "green", "grey", "brown", "yellow"]
_STYLES = ["compact", "large", "folding", "vintage", "modern", "kids"]
_BRANDS = [a + b for a in ("North", "Fell", "Luma", "Hearth") for b in ("grain", "side", "line")]
JUNK = 10  # unjudged products that join a real query's list


@dataclass(frozen=True)
class World:
    catalog: pl.DataFrame
    lists: pl.DataFrame  # query, product (a catalog row), relevance in [0, 1]; sorted by query
    judgments: pl.DataFrame


def made_up(products: int, queries: int, candidates: int, random: np.random.Generator) -> World:
    choices = {"thing": _THINGS, "color": _COLORS, "style": _STYLES, "brand": _BRANDS}
    has = {name: random.integers(len(values), size=products) for name, values in choices.items()}
    accessory = random.random(products) < 0.2
    words = {
        name: pl.Series(choices[name]).gather(has[name]) for name in ("color", "style", "brand")
    }
    kind = pl.Series([_THINGS[t][2 * a] for t, a in zip(has["thing"], accessory, strict=True)])
    catalog = pl.DataFrame({**words, "category": kind}).select(
        product_id=pl.int_range(products).cast(pl.String).str.zfill(6),
        title=pl.format("{} {} {}, {}", "brand", "style", "category", "color"),
        brand="brand",
        color="color",
        category="category",
    )
    of_thing = [np.flatnonzero(has["thing"] == thing) for thing in range(len(_THINGS))]
    lists = {}
    for _ in range(20 * queries):
        thing = random.integers(len(_THINGS))
        wants = {n: random.integers(len(choices[n])) for n in words if random.random() < 0.5}
        noun = _THINGS[thing][int(random.random() < 0.25)]
        query = " ".join([*(choices[n][value].lower() for n, value in wants.items()), noun])
        met = sum(
            (has[n][of_thing[thing]] == value for n, value in wants.items()),
            np.zeros(len(of_thing[thing])),
        )
        # Retrieval favours what meets the query, and lets some junk through.
        near = of_thing[thing][
            np.argsort(-met - 2 * random.random(len(met)))[: candidates * 7 // 10]
        ]
        found = np.unique([*near, *random.integers(products, size=candidates - len(near))])
        exact = np.all([has[n][found] == value for n, value in wants.items()], axis=0)
        level = np.where(has["thing"][found] != thing, 0, np.where(accessory[found], 1, 2 + exact))
        lists.setdefault(query, pl.DataFrame({"query": query, "product": found, "level": level}))
        if len(lists) == queries:
            break
    else:
        raise InputError(f"The made-up shop has words for about {len(lists):,} queries.")
    table = pl.concat(lists.values()).sort("query", "product")
    judged = table.filter(pl.col("query").is_in(list(lists)[: max(60, queries // 5)]))
    judgments = judged.select(
        "query",
        product_id=catalog["product_id"].gather(judged["product"]),
        grade=pl.Series(ESCI.names).gather(judged["level"]),
        rater=pl.lit(SIMULATOR),
    )
    relevance = pl.Series(ESCI.values).gather(table["level"])
    return World(catalog, table.select("query", "product", relevance=relevance), judgments)


def from_judgments(
    reader: Reader,
    source: Source,
    catalog: Source | None,
    scale: str | None,
    random: np.random.Generator,
) -> World:
    rows, products = read_with_products(reader, source, JUDGMENTS, catalog, DEFAULT_FIELDS)
    human = Judgments.of(rows, scale)
    known = [
        n
        for n in products.source.columns
        if catalog is not None or n in ("product_id", *products.fields)
    ]
    listed = (
        products.source.frame.select(known)
        .drop("market", strict=False)
        .drop_nulls(["product_id", "title"])
    )
    listed = listed.unique("product_id", keep="first", maintain_order=True).collect()
    values = np.interp(human.frame["level"], range(len(human.scale.grades)), human.scale.values)
    graded = human.frame.select("product_id", "grade", query="query_key", relevance=values)
    graded = graded.join(
        listed.select("product_id").with_row_index("product"), "product_id", maintain_order="left"
    )
    if graded.is_empty():
        raise InputError(f"No product of {rows.name} is in the catalog.")
    queries = graded["query"].unique().sort()
    junk = pl.DataFrame({"query": np.repeat(queries.to_list(), JUNK)}).with_columns(
        product=random.integers(len(listed), size=len(queries) * JUNK), relevance=0.0
    )
    judged = graded.group_by("query", pl.col("product").cast(pl.Int64)).agg(pl.mean("relevance"))
    lists = (
        pl.concat([judged, junk])
        .unique(["query", "product"], keep="first")
        .sort("query", "product")
    )
    return World(listed, lists, graded.select("query", "product_id", "grade"))
