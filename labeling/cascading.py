"""Fit a cascade's thresholds on a sample of queries, and check them on another."""

import logging
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from ..core.errors import InputError
from ..core.files.reader import Reader, Source, naming
from ..core.options import Reading
from ..core.products import read_with_products
from ..core.queries import QUERY_KEY
from ..core.scales import Scale
from ..core.tables import PAIRS
from ..eval.intervals import Interval, bootstrap_interval
from .batch import label
from .cascade import CASCADE, Cascade, CascadeManifest, Check, confidence, falls_short
from .choice import JudgeChoice, as_options, choose_model
from .judge import Judge, SavedJudge
from .options import AGREEMENT, CASCADE_SAMPLE, DEFAULT_STORE
from .store.store import Store, StorePath
from .training.examples import whole_queries

log = logging.getLogger(__name__)

FEWEST_QUERIES, FEWEST_PAIRS = 10, 200
NEVER = 2.0  # a threshold that no probability reaches
# What one wrong grade may cost, counted in calls of the LLM, from the boldest to the most careful.
_PRICES = np.geomspace(0.5, 1000, 80)


def fit_cascade(
    pairs: Source,
    *,
    first: JudgeChoice,
    out: str | Path,
    judge: JudgeChoice = None,
    agreement: float = AGREEMENT,
    sample: int = CASCADE_SAMPLE,
    catalog: Source | None = None,
    store: StorePath = DEFAULT_STORE,
    reading: Reading | None = None,
) -> Cascade:
    """`first` is a cross-encoder and `judge` an LLM. Both label the sample, into the store."""
    if not 0.5 <= agreement < 1:
        raise InputError(
            f"--agreement is a share from 0.5 to below 1, such as 0.97, not {agreement}."
        )
    out = Path(out).expanduser().resolve()
    with naming(out):
        if out.exists() and {path.name for path in out.iterdir()} - {CASCADE}:
            raise InputError(f"{out} holds other files. Choose a new folder for --out.")
    choices = [as_options(first), as_options(judge)]
    with Store(store, create=False) as opened:
        cheap, llm = members = [choose_model(opened.judges, options) for options in choices]
    _check_members(cheap, llm)
    drawn, listed = _draw(pairs, catalog, members, sample, reading)
    labels, taught = (
        label(
            drawn,
            catalog=listed,
            judge=replace(options, judge=member),
            store=store,
            as_feature=True,
        ).labels
        for member, options in zip(members, choices, strict=True)
    )
    table = labels.with_columns(QUERY_KEY, differs=labels["grade"] != taught["grade"])
    table = table.drop_nulls("differs")
    if (queries := table["query_key"].n_unique()) < FEWEST_QUERIES or len(table) < FEWEST_PAIRS:
        raise InputError(
            f"The sample has {len(table):,} pairs under {queries} queries that neither judge was "
            f"trained on. It needs {FEWEST_PAIRS} under {FEWEST_QUERIES}: see --sample."
        )
    half = pl.col("query_key").rank("dense") % 2 == 0
    fitted, checked, scale = table.filter(half), table.filter(~half), llm.manifest.scale
    thresholds = fit_thresholds(fitted, scale, agreement)
    unsure = falls_short(checked, scale, thresholds)
    found = _agreement(checked, unsure)
    if found.value < agreement:
        raise InputError(
            f"On the second half of the sample the agreement is {found:.3f}, short of {agreement}. "
            "Nothing was saved. Raise --sample; the labels so far are reused."
        )
    share = float(unsure.to_numpy().mean())
    if share > 0.8:
        log.warning("The cross-encoder settles little. `judge distill` one from this LLM.")
    report = Check(
        wanted=agreement,
        fitted_pairs=len(fitted),
        checked_pairs=len(checked),
        agreement=found,
        share_to_llm=share,
    )
    manifest = CascadeManifest(
        first=SavedJudge.of(cheap), last=SavedJudge.of(llm), thresholds=thresholds, report=report
    )
    cascade = Cascade(str(out), manifest)
    cascade.write()
    return cascade


def fit_thresholds(table: pl.DataFrame, scale: Scale, agreement: float) -> tuple[float, ...]:
    """The boldest thresholds whose interval of agreement lies above the wanted one.

    At one price for a wrong grade, each grade settles as many of its surest pairs as pay. So
    disagreements are spent where they save the most.
    """
    ranked = table.with_columns(sure=confidence(scale)).sort("sure", descending=True)
    grades = [ranked.filter(grade=name) for name in scale.names]
    wrong = [np.cumsum([0, *rows["differs"]]) for rows in grades]
    paying = [[(np.arange(len(w)) - price * w).argmax() for w in wrong] for price in _PRICES]
    # From one price to the next a whole grade may stop paying, so steps between them count too.
    between = np.concatenate([np.linspace(*ends, 20, dtype=int) for ends in pairwise(paying)])
    for counts in dict.fromkeys(map(tuple, between.tolist())):
        if sum(w[n] for w, n in zip(wrong, counts, strict=True)) > (1 - agreement) * len(table):
            continue
        thresholds = tuple(
            rows["sure"][n - 1] if n else NEVER for rows, n in zip(grades, counts, strict=True)
        )
        if (_agreement(table, falls_short(table, scale, thresholds)).low or 0) >= agreement:
            return thresholds
    return (NEVER,) * len(grades)


def _agreement(table: pl.DataFrame, unsure: pl.Series) -> Interval:
    same = table.select("query_key", same=unsure | ~table["differs"])
    counts = same.group_by("query_key").agg(pl.sum("same"), pl.len()).sort("query_key")
    return bootstrap_interval(counts.drop("query_key").to_numpy(), lambda n: float(n[0] / n[1]))


def _check_members(cheap: Judge, llm: Judge) -> None:
    if (cheap.manifest.kind, llm.manifest.kind) != ("cross-encoder", "llm"):
        raise InputError("A cascade needs a cross-encoder as --first, and an LLM as --judge.")
    if (cheap.manifest.scale, cheap.manifest.fields) != (llm.manifest.scale, llm.manifest.fields):
        facts = (
            f"{j.name} is on {j.manifest.scale.name} and reads {', '.join(j.manifest.fields)}"
            for j in (cheap, llm)
        )
        raise InputError(
            f"A cascade's members need one scale and the same fields. {'; '.join(facts)}. "
            "`judge distill` makes a cross-encoder that fits."
        )


def _draw(
    pairs: Source, catalog: Source | None, members: list[Judge], size: int, reading: Reading | None
) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """Whole queries that neither member learnt from: on those, both are too sure."""
    with Reader(reading) as reader:
        rows, products = read_with_products(
            reader, pairs, PAIRS, catalog, members[0].manifest.fields
        )
    seen = pl.Series([q for m in members for q in m.manifest.training_queries], dtype=pl.String)
    unseen = rows.frame.with_columns(QUERY_KEY).filter(~pl.col("query_key").is_in(seen.implode()))
    drawn = whole_queries(unseen, size).drop("query_key")
    return drawn, None if products.inline else products.table
