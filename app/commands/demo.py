"""`shelfjudge demo`."""

import os
import shlex
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from .output import table

_STEPS = (
    "label judgments.csv --catalog catalog.csv --out labels.csv",
    "eval run labels.csv --judgments judgments.csv --metric nDCG",
)


def demo(
    out: Annotated[Path, Option(help="The folder to work in.")] = Path("shelfjudge-demo"),
) -> None:
    """Label a small made-up shop, and measure the labels."""
    import polars as pl

    from ...core.errors import InputError
    from ...core.files.reader import naming

    for name in ("catalog.csv", "judgments.csv"):
        sample = (files("shelfjudge.app") / "sample" / name).read_bytes()
        with naming(out):
            out.mkdir(parents=True, exist_ok=True)
            if (out / name).exists() and (out / name).read_bytes() != sample:
                raise InputError(f"{out / name} is not the demo's. Choose another --out.")
            (out / name).write_bytes(sample)
    print(f"A made-up shop with model-labelled grades is in {out}. Running there:")
    # The demo must not reach the store or catalog that the user's own settings name.
    variables = {k: v for k, v in os.environ.items() if not k.startswith("SHELFJUDGE_")}
    for step in _STEPS:
        print(f"\n$ shelfjudge {step}", flush=True)
        command = [sys.executable, "-P", "-m", "shelfjudge.app", *shlex.split(step)]
        if status := subprocess.run(command, cwd=out, env=variables, check=False).returncode:
            raise Exit(status)
    labels, catalog = (pl.read_csv(out / name) for name in ("labels.csv", "catalog.csv"))
    shown = labels.join(catalog, "product_id").sort("query", -pl.col("relevance"))
    shown = shown.select("query", "title", pl.col("relevance").round(2), "grade")
    print(f"\n{table(shown.columns, shown.rows())}")
