"""Show a judge, and pin one."""

from typing import Any

import polars as pl

from ..core.files.reader import Reader, Source
from ..core.judgments import refuse
from ..core.options import Reading
from ..core.products import read_with_products
from ..core.queries import QUERY_KEY
from ..core.tables import PAIRS
from .cascade import AnyJudge
from .choice import JudgeChoice, as_options, choose_judge
from .options import DEFAULT_STORE
from .store.store import Store, StorePath


def show_judge(
    judge: JudgeChoice = None,
    *,
    pairs: Source | None = None,
    catalog: Source | None = None,
    store: StorePath = DEFAULT_STORE,
    reading: Reading | None = None,
) -> dict[str, Any]:
    """The manifest, and for each pair the exact token ids that the model gets, and their text.

    A cascade shows as its LLM, with its own manifest under `cascade`.
    """
    with Store(store, create=False) as opened:
        chosen = choose_judge(opened.judges, as_options(judge))
    queries, texts = ["oak desk"], ["Oak writing desk | color: natural"]
    if pairs is not None:
        with Reader(reading) as reader:
            rows, products = read_with_products(
                reader, pairs, PAIRS, catalog, chosen.manifest.fields
            )
        frame = products.with_texts(rows.frame.with_columns(QUERY_KEY).collect())
        refuse(frame.filter(pl.col("query").is_null()), "the query is empty.")
        refuse(frame.filter(pl.col("_text").is_null()), "the product is unknown or has no text.")
        queries, texts = frame["query_key"].to_list(), frame["_text"].to_list()
    model = chosen.members[-1]
    prompter = model.prompter
    prompts = prompter(queries, texts)
    return {
        "judge": chosen.name,
        "fingerprint": chosen.fingerprint,
        **model.manifest.model_dump(mode="json"),
        **({} if model is chosen else {"cascade": chosen.manifest.model_dump(mode="json")}),
        "label_token_ids": prompter.label_token_ids,
        "prompts": prompts,
        "prompt_texts": prompter.tokenizer.decode_batch(prompts, skip_special_tokens=False),
    }


def use_judge(judge: JudgeChoice, *, store: StorePath = DEFAULT_STORE) -> AnyJudge:
    """Make a judge the one that this store's commands take when none is named."""
    with Store(store) as opened:
        chosen = choose_judge(opened.judges, as_options(judge))
        opened.judges.add(chosen, pin=True)
    return chosen
