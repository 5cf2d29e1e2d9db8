"""The report's sections on the judge, from the store."""

from collections.abc import Iterator

import polars as pl

from ...core.errors import InputError
from ...core.files.reader import Reader, Rows, Source
from ...core.files.spool import spool
from ...core.judgments import Judgments
from ...core.origins import Origin, by_simulator
from ...core.products import Products
from ...core.queries import QUERY_KEY
from ...core.scales import Scale
from ...core.tables import CATALOG, GRADES
from ...eval.agreement import measure_agreement, side_by_side, whole_levels
from ...eval.matching import chances_of, unseen
from ...eval.plots import plot_agreement
from ...labeling.cascade import AnyJudge
from ...labeling.store.store import Store
from ...ranker.options import VARIANTS
from ...ranker.plots import plot_curves
from .section import Gap, Section

WORST_SHOWN, LONGEST_TEXT = 20, 300


def judge_sections(
    store: Store, name: str | None, judgments: Source | None, catalog: Source | None, reader: Reader
) -> Iterator[Section | Gap]:
    judge = store.judges.get(name) if name else store.judges.find(None)
    labels = spool(store.labels(judge).all()) if judge else pl.LazyFrame({"relevance": []})
    content = labels.select("relevance").collect().to_series().to_numpy()
    if judge is None or not len(content):
        yield Gap("The judge", "The store has no labels. `shelfjudge label` makes them.")
        return
    human, origin = _human(store, judge.manifest.scale, judgments, reader)
    source = store.products.catalog() if catalog is None else catalog
    listed = (
        None if source is None else reader.read(source, CATALOG.with_fields(judge.manifest.fields))
    )
    if human is None:
        yield Gap(
            "Agreement", "No judgments on the judge's scale. `shelfjudge store import` adds them."
        )
    else:
        yield from _agreement(judge, labels, human, origin, listed)
    simulated = origin.simulated or Origin.of(catalog).simulated
    yield Section(
        "C under the σ curves",
        "The ranker's label is σ(C)·E. Content decides between the regions, and engagement "
        "within the flat ones, R1 and R3.",
        f"{len(content):,} labels of {judge.name}",
        Origin(name="the store", simulated=simulated),
        figure=plot_curves(content, {n: VARIANTS[n] for n in ("sigma-l", "sigma-c", "sigma-r")}),
    )


def _human(
    store: Store, scale: Scale, source: Source | None, reader: Reader
) -> tuple[Judgments | None, Origin]:
    human, origin = None, Origin(name="the store", simulated=False)
    if source is not None:
        human, origin = Judgments.of(reader.read(source, GRADES), scale), Origin.of(source)
    elif store.judgments.scales().get(scale.name) == scale:
        human = store.judgments.all(scale.name)
    if human and by_simulator(human.frame):
        origin = origin.changed(simulated=True)
    return human, origin


def _agreement(
    judge: AnyJudge, labels: pl.LazyFrame, human: Judgments, origin: Origin, catalog: Rows | None
) -> Iterator[Section | Gap]:
    scale, pair = human.scale, ["query_key", "product_id"]
    judged = labels.with_columns(QUERY_KEY).join(human.frame.lazy(), pair, "semi").collect()
    level = pl.col("grade").replace_strict(
        scale.names, range(len(scale.names)), return_dtype=pl.Float64
    )
    model = Judgments(judged.with_columns(level=level), scale, judge.name)
    try:
        human, left_out = unseen(human, [judged], lambda _: judge.manifest.training_queries)
        both = side_by_side(model, human)
    except InputError as error:
        yield Gap("Agreement", f"{error} Label judged pairs of queries that it wasn't trained on.")
        return
    found, chances = measure_agreement(both, scale), chances_of(both, scale)
    assert chances is not None
    data = f"{judge.name} against {found.pairs:,} judgments of {both['topic'].n_unique():,} queries"
    data += f", leaving out {left_out:,} that it was trained on" * bool(left_out)
    measures = {
        "accuracy": found.accuracy,
        "kappa": found.kappa,
        "weighted kappa": found.weighted_kappa,
        "macro F1": found.macro_f1,
        "calibration error": found.calibration_error,
    }
    yield Section(
        "Agreement",
        "A calibrated judge's dots lie on the diagonal. Intervals are 95%, over queries.",
        data,
        origin,
        [list(measures), [f"{value:.3f}" for value in measures.values()]],
        plot_agreement(found, chances, whole_levels(both["level_human"])),
    )
    yield Section(
        "The worst disagreements",
        "Where C is furthest from the judgment's value. Either side may be the wrong one."
        + " Give --catalog to see the products' text." * (catalog is None),
        data,
        origin,
        _worst(both, judge, catalog),
    )


def _worst(both: pl.DataFrame, judge: AnyJudge, catalog: Rows | None) -> list[list[str]]:
    scale = judge.manifest.scale
    both = both.with_columns(said=whole_levels(both["level_human"]))
    value = pl.col("said").replace_strict(
        range(len(scale.values)), scale.values, return_dtype=pl.Float64
    )
    worst = both.filter(pl.col("said") != pl.col("level"))
    worst = worst.sort((pl.col("relevance") - value).abs(), "topic", descending=True)[:WORST_SHOWN]
    if catalog is None:
        worst = worst.with_columns(_text=None)
    else:
        worst = Products.of(worst, catalog, judge.manifest.fields).with_texts(worst)
    rows = worst.select("query", "product_id", "_text", "said", "grade", "relevance").rows()
    return [["query", "id", "product", "judgment", "judge", "C"]] + [
        [query, product, (text or "")[:LONGEST_TEXT], scale.names[said], grade, f"{content:.2f}"]
        for query, product, text, said, grade, content in rows
    ]
