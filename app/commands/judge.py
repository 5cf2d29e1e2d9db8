"""`shelfjudge judge ...`."""

from typing import Annotated

from typer import Argument, Option, Typer

from ... import labeling
from ...core.options import Reading
from ...labeling.options import DEFAULT_STORE, JudgeOptions
from .options import Catalog, Json, StoreOption, with_groups
from .output import report, table

app = Typer(help="Train, inspect and serve judges.", no_args_is_help=True)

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
    report(json, {"judge": name}, f"{store} now uses {name}.")
