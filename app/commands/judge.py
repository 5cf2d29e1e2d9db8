"""`shelfjudge judge ...`."""

import os
import shlex
from dataclasses import replace
from typing import Annotated

from typer import Argument, Context, Exit, Option, Typer

from ... import labeling
from ...core.options import Reading
from ...labeling.options import DEFAULT_STORE, JudgeOptions
from . import training
from .options import Catalog, Json, StoreOption, with_groups
from .output import report, table

app = Typer(help="Train, inspect and serve judges.", no_args_is_help=True)
app.command()(training.train)
app.command()(training.distill)
app.command()(training.cascade)

PROMPTS_SHOWN = 3
_JUDGE = Argument(help="A folder, a model id, or one of the store's judges.")
JudgeArgument = Annotated[str | None, _JUDGE]


@app.command()
@with_groups
def show(
    judging: JudgeOptions,
    reading: Reading,
    judge: JudgeArgument = None,
    pairs: Annotated[str | None, Option(help="Show the prompts of these pairs.")] = None,
    catalog: Catalog = None,
    store: StoreOption = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Print a judge's manifest, and what its model really sees."""
    shown = labeling.show_judge(judging, pairs=pairs, catalog=catalog, store=store, reading=reading)
    prompt = shown["prompt"]
    facts = {
        **{name: shown[name] for name in ("kind", "base", "revision", "precision")},
        "scale": f"{shown['scale']['name']}: "
        + ", ".join(grade["name"] for grade in shown["scale"]["grades"]),
        "calibration": "fitted" if shown["calibration"]["fitted"] else "uncalibrated",
        "fields": ", ".join(shown["fields"]),
        "order": prompt["order"],
        "tokens": f"{prompt['query_tokens']} a query, {prompt['product_tokens']} a product",
        "label token ids": shown["label_token_ids"],
        "training queries": len(shown["training_queries"]),
    }
    if cascade := shown.get("cascade"):
        facts["kind"] = f"{cascade['first']['source']}, then {cascade['last']['source']}"
        facts["thresholds"] = ", ".join(f"{least:.3f}" for least in cascade["thresholds"])
    prompts = [
        f"Prompt {number} of {len(shown['prompts']):,}:\n{text}"
        for number, text in enumerate(shown["prompt_texts"][:PROMPTS_SHOWN], 1)
    ]
    rows = [(name, value) for name, value in facts.items() if value]
    report(json, shown, "\n\n".join([table(["judge", shown["judge"]], rows), *prompts]))


@app.command()
@with_groups
def use(
    judge: Annotated[str, _JUDGE],
    judging: JudgeOptions,
    store: StoreOption = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Pin the judge that this store's commands take when none is named."""
    name = labeling.use_judge(judging, store=store).name
    report(json, {"judge": name}, f"The store now uses {name}.")


@app.command(context_settings={"allow_extra_args": True})
@with_groups
def serve(
    context: Context,
    judging: JudgeOptions,
    judge: JudgeArgument = None,
    adapter: Annotated[bool, Option("--adapter", help="Don't merge the adapter first.")] = False,
    host: Annotated[str, Option(help="Any address but loopback needs a key.")] = "127.0.0.1",
    port: int = 8000,
    vllm: Annotated[str, Option(help="The vllm program, from any environment.")] = "vllm",
    dry_run: Annotated[bool, Option("--dry-run", help="Only print the command.")] = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Start vLLM for an LLM judge. Flags after -- go to vLLM."""
    command, variables = labeling.vllm_command(
        judging, merge=not adapter, host=host, port=port, vllm=vllm, flags=context.args, store=store
    )
    print(shlex.join(command), flush=True)
    if not dry_run:
        # vLLM takes this process's place, so signals reach it and its exit status is ours.
        os.execve(command[0], command, os.environ | variables)


@app.command()
@with_groups
def check(
    judging: JudgeOptions,
    name: Annotated[str | None, Argument(help="The same as --judge.", metavar="[JUDGE]")] = None,
    store: StoreOption = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Say whether the vLLM at --server will do for a judge, and which flags it needs."""
    found = labeling.check_servers(replace(judging, judge=name or judging.judge), store=store)
    lines = [
        f"{server['url']} will do, with its model {server['model']}."
        if server["ok"]
        else f"{server['url']} will not do. {server['problem']}"
        for server in found["servers"]
    ]
    if not found["weights_compared"]:
        lines.append("This judge has no saved canaries yet, so only the model's name was compared.")
    report(json, found, "\n".join([*lines, f"A server for it starts with:\n  {found['flags']}"]))
    if not found["ok"]:
        raise Exit(2)
