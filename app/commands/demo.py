"""`shelfjudge demo`."""

import os
import shlex
import time
from contextlib import chdir
from pathlib import Path
from typing import Annotated
from unittest.mock import patch

from typer import Context, Exit, Option


def demo(
    context: Context,
    out: Annotated[Path, Option(help="The folder to work in.")] = Path("shelfjudge-demo"),
) -> None:
    """Run the whole system on a made-up shop, showing each command. It takes a few minutes."""
    from ..demo import DONE, STEPS, stock

    start = time.monotonic()
    stock(out)
    print(f"A simulated shop's catalog, judgments, events and candidates are in {out}.")
    # The demo must not reach the store or catalog that the user's own settings name.
    variables = {k: v for k, v in os.environ.items() if not k.startswith("SHELFJUDGE_")}
    with chdir(out), patch.dict(os.environ, variables, clear=True):
        for number, (purpose, command) in enumerate(STEPS.items(), 1):
            print(f"\n[{number}/{len(STEPS)}] {purpose}\n$ shelfjudge {command}", flush=True)
            if command in (done := DONE.read_text().splitlines()):
                print("That was done in an earlier run.")
                continue
            # In this process, so that the libraries are imported once.
            root = context.find_root().command
            if status := root.main(shlex.split(command), "shelfjudge", standalone_mode=False):
                raise Exit(status)
            DONE.write_text("\n".join([*done, command]))
    print(f"\nDone in {time.monotonic() - start:.0f} s. Open {out / 'report.html'} in a browser.")
