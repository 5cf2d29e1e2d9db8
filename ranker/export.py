"""A ranker in the forms that search engines load."""

import json
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from ..core.errors import InputError
from ..core.files.spool import batches_of
from ..core.files.trec import trec_field
from ..core.files.writer import Destination, check_destination, whole_file
from .boosting import for_plugins
from .model import TRAINING, Ranker
from .options import ExportFormat
from .targets import LEVELS

RANKLIB_TOP = 4
_ZERO = np.float32(1e-35)  # LightGBM reads a value this near to 0 as 0


def export_ranker(ranker: Ranker, format: ExportFormat, out: Destination) -> None:
    check_destination(out, *ranker.folder.iterdir(), any_format=True)
    with whole_file(out) as file:
        if format == "ranklib":
            _write_ranklib(ranker, file)
        else:
            document = _dump(ranker) if format == "lightgbm" else _plugin_request(ranker)
            file.write(json.dumps(document).encode())


def _dump(ranker: Ranker) -> dict[str, Any]:
    """LightGBM's own dump, with the features' real names, which it doesn't always allow."""
    dump, names = ranker.model.booster.dump_model(), ranker.model.names
    real = dict(zip(dump["feature_names"], names, strict=True))
    keyed = {
        k: {real[n]: v for n, v in dump[k].items()}
        for k in ("feature_infos", "feature_importances")
    }
    return dump | keyed | {"feature_names": names}


def _plugin_request(ranker: Ranker) -> dict[str, Any]:
    """The body of `POST _ltr/_featureset/<set>/_createmodel`."""
    if not for_plugins(ranker.model.groups):
        raise InputError(
            "The plugin computes features itself, and its BM25 is not ours. Log your feature set "
            "for the pairs from `shelfjudge events pairs`, then run `shelfjudge ranker train` "
            "with --features FILE --feature-groups logged."
        )
    roots = (tree["tree_structure"] for tree in _dump(ranker)["tree_info"])
    # Lucene forbids negative scores. Lifting each tree by a constant keeps the order.
    trees = [_node(root, ranker.model.names, min(_leaves(root)), count(), 0) for root in roots]
    model = {"type": "model/xgboost+json", "definition": json.dumps(trees)}
    return {"model": {"name": Path(ranker.folder).name, "model": model}}


def _leaves(node: dict[str, Any]) -> Iterator[float]:
    if "leaf_value" in node:
        yield node["leaf_value"]
    else:
        yield from (*_leaves(node["left_child"]), *_leaves(node["right_child"]))


def _node(
    node: dict[str, Any], names: list[str], lowest: float, ids: Iterator[int], depth: int
) -> dict[str, Any]:
    number = next(ids)
    if "leaf_value" in node:
        return {"nodeid": number, "leaf": node["leaf_value"] - lowest}
    yes, no = (
        _node(node[side], names, lowest, ids, depth + 1) for side in ("left_child", "right_child")
    )
    # LightGBM goes left on x <= t in double precision, and the plugins on x < t in single.
    limit = np.float32(node["threshold"])
    if float(limit) <= node["threshold"] and limit != -_ZERO:
        limit = np.nextafter(limit, np.float32(np.inf))
    return {
        "nodeid": number,
        "depth": depth,
        "split": names[node["split_feature"]],
        "split_condition": float(limit),
        "yes": yes["nodeid"],
        "no": no["nodeid"],
        "missing": (yes if limit > 0 else no)["nodeid"],  # where 0 goes, as in training
        "children": [yes, no],
    }


def _write_ranklib(ranker: Ranker, file: IO[bytes]) -> None:
    """The training lists. A missing value is left out, which RankLib reads as 0."""
    names = (" ".join(name.split()) for name in ranker.model.names)
    file.write("".join(f"# feature {n}: {name}\n" for n, name in enumerate(names, 1)).encode())
    # RankLib's gain is 2^grade - 1, so this grade keeps the gains in proportion to our labels.
    grade = (1 + (2**RANKLIB_TOP - 1) * pl.col("label") / LEVELS).log(2).round().cast(pl.Int8)
    values = (
        pl.format(f"{n + 1}:{{}}", pl.col("features").arr.get(n).fill_nan(None))
        for n in range(len(ranker.model.names))
    )
    line = pl.concat_str(
        grade,
        pl.format("qid:{}", pl.col("topic") + 1),
        *values,
        pl.format("# {} {}\n", trec_field("product_id"), "query"),
        separator=" ",
        ignore_nulls=True,
    )
    for batch in batches_of(pl.scan_parquet(ranker.folder / TRAINING).select(line)):
        file.write("".join(batch.to_series()).encode())
