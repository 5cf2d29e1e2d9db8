"""Train one ranker and save it."""

from pathlib import Path
from typing import Any

import polars as pl

from ..core.origins import Origin
from ..labeling.judge import SavedJudge
from .boosting import fit
from .lists import Lists, Study, build_lists
from .measuring import measure, summarise, tested_run
from .model import Ranker, RankerManifest, check_folder, save
from .options import Designing


def train_ranker(study: Study, out: str | Path, designing: Designing | None = None) -> Ranker:
    """The manifest's report has the test queries' measures, beside production's."""
    design, out = (designing or Designing()).design(), Path(out).expanduser().resolve()
    check_folder(out)
    lists = build_lists(study, [design])
    model, rows = fit(lists, design)
    runs = {"ranker": tested_run(lists, model), "production": tested_run(lists, None)}
    report: dict[str, Any] = {
        "trees": model.booster.num_trees(),
        "queries": dict(
            lists.rows.group_by("split").agg(pl.n_unique("topic")).sort("split").rows()
        ),
        "test": {
            name: {m: found._asdict() for m, found in summarise(measure(lists, run)).items()}
            for name, run in runs.items()
        },
        "gains": lists.scale and lists.scale.describe_gains(),
        "importance": model.importance(lists.matrix),
        "examination": lists.examination.round(4).tolist(),
        "judge": lists.judge and lists.judge.name,
        "events": lists.summary,
        "origin": Origin.of(study.sources.events).model_dump(),
    }
    manifest = RankerManifest(
        design=design,
        engaging=study.engaging,
        groups=model.groups,
        cross_encoder=lists.cross_encoder and SavedJudge.of(lists.cross_encoder),
        report=report,
        training_queries=_training_queries(lists, design.content == "trees"),
        statistics=lists.features.statistics,
    )
    save(out, manifest, model, lists.features.history, rows)
    return Ranker.load(out)


def _training_queries(lists: Lists, from_human: bool) -> tuple[str, ...]:
    tables = [lists.rows, lists.human] if from_human else [lists.rows]
    queries = {
        q for table in tables for q in table.filter(pl.col("split") != "test")["query"].unique()
    }
    for model in filter(None, (lists.judge, lists.cross_encoder)):
        queries.update(model.manifest.training_queries)
    return tuple(sorted(queries))
