"""Train a judge on human judgments, or distil one from another judge's stored labels."""

import logging
from dataclasses import replace
from pathlib import Path

import polars as pl

from ...core.errors import InputError
from ...core.files.reader import Reader, Source
from ...core.options import Reading
from ...core.products import DEFAULT_FIELDS
from ...core.records import read_json_object
from ...core.scales import load_scale
from ..choice import SMALL_MODEL, default_model
from ..judge import Judge, new_manifest
from ..manifest import Kind
from ..model_files import find_model, kind_of
from ..options import DEFAULT_STORE, MOST_TAUGHT, Shape, Tuning
from ..store.store import Store, StorePath
from .examples import Examples, from_file, from_store, from_teacher, read_catalog

log = logging.getLogger(__name__)


def train_judge(
    judgments: Source | None = None,
    *,
    out: str | Path,
    catalog: Source | None = None,
    base: str | None = None,
    layers: int | None = None,
    shape: Shape | None = None,
    tuning: Tuning | None = None,
    store: StorePath = DEFAULT_STORE,
    reading: Reading | None = None,
) -> Judge | None:
    """Without `judgments`, it learns from the store's. A run that was killed goes on.

    With `layers`, only that many of an LLM's first layers are kept.
    Under `accelerate launch`, only the first process returns the judge.
    """
    shape = shape or Shape()
    fields = shape.field_names or DEFAULT_FIELDS
    with Reader(reading) as reader:
        if judgments is None:
            with Store(store, create=False) as opened:
                listed = read_catalog(reader, catalog, opened, fields)
                examples = from_store(opened, listed, fields, shape.scale)
        else:
            examples = from_file(reader, judgments, catalog, fields, shape.scale)
    return _train(base or default_model(), examples, shape, tuning, out, layers=layers)


def distill_judge(
    teacher: str | None = None,
    *,
    out: str | Path,
    catalog: Source | None = None,
    base: str | None = None,
    most_pairs: int = MOST_TAUGHT,
    shape: Shape | None = None,
    tuning: Tuning | None = None,
    store: StorePath = DEFAULT_STORE,
    reading: Reading | None = None,
) -> Judge | None:
    """A cross-encoder learns a judge's stored labels, and the store's judgments, which win."""
    shape = shape or Shape()
    with Store(store, create=False) as opened, Reader(reading) as reader:
        judge = opened.judges.get(teacher)
        scale, fields = judge.manifest.scale, shape.field_names or judge.manifest.fields
        if shape.scale and load_scale(shape.scale) != scale:
            raise InputError(f"A student has its teacher's scale, which is {scale.name}.")
        listed = read_catalog(reader, catalog, opened, fields)
        parts = [from_teacher(opened, judge, listed, fields, most_pairs)]
        if opened.judgments.scales().get(scale.name) == scale:
            parts.insert(0, from_store(opened, listed, fields, scale.name))
        elif others := opened.judgments.scales():
            log.warning(f"The judgments on {', '.join(others)} are not on {scale.name}: unused.")
    frame = pl.concat(part.frame for part in parts)
    frame = frame.unique(["query_key", "_text"], keep="first", maintain_order=True)
    # The teacher's labels carry what it learnt, so its training queries test nothing.
    learnt = pl.col("query_key").is_in(judge.manifest.training_queries)
    frame = frame.filter(~(learnt & (pl.col("split") == "test")))
    log.info(
        f"{(~frame['human']).sum():,} labels of {judge.name}, {frame['human'].sum():,} judged."
    )
    examples = replace(parts[0], frame=frame)
    return _train(base or SMALL_MODEL, examples, shape, tuning, out, only="cross-encoder")


def _train(
    base: str,
    examples: Examples,
    shape: Shape,
    tuning: Tuning | None,
    out: str | Path,
    only: Kind | None = None,
    layers: int | None = None,
) -> Judge | None:
    examples.check()
    shape.check_fields(examples.fields)
    # A field that training never showed it must not reach the judge later.
    shape = replace(shape, fields=",".join(examples.fields))
    folder, revision = find_model(base)
    kind = kind_of(folder, trainable=True)
    if only and kind != only:
        raise InputError(f"A student is a {only}, and {base} is not one.")
    if layers is not None:
        depth = read_json_object(folder / "config.json").get("num_hidden_layers", 0)
        if kind != "llm" or not 0 < layers <= depth:
            raise InputError(f"--layers shortens an LLM, and {base} ({kind}) has {depth} layers.")
    base = base if revision else str(folder)
    log.info(f"Base: {base} ({kind}), on the {examples.scale.name} scale.")
    manifest = new_manifest(base, revision, folder, kind, examples.scale, shape, rubric=False)
    # The libraries take seconds to import, so bad input is refused first.
    from .run import run_training

    return run_training(manifest, folder, examples, tuning, layers, Path(out).expanduser())
