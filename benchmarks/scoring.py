"""An LLM judge's engine beside padded transformers, vLLM and the ceiling, on the same weights."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import polars as pl
import torch
from rivals import layer_parameters, padded_scores
from timing import hardware, matrix_flops, print_rates, race
from workload import LLM, fresh_pairs, parser, read_examples, vllm_server

from shelfjudge.labeling import JudgeOptions
from shelfjudge.labeling.engines.causal import load_causal
from shelfjudge.labeling.engines.tree import Tokens, new_token_counts
from shelfjudge.labeling.judge import Judge, open_judge
from shelfjudge.labeling.serving.check import open_server, recognise

PAIRS = 120


def on_each(
    score: Callable[[list[Tokens]], object], judge: Judge, sets: list[pl.DataFrame]
) -> Callable[[], object]:
    batches: Iterator[list[Tokens]] = iter([prompts_of(judge, pairs) for pairs in sets])
    return lambda: score(next(batches))


def prompts_of(judge: Judge, pairs: pl.DataFrame) -> list[Tokens]:
    """Sorted, which is also what fills vLLM's prefix cache best."""
    return sorted(judge.prompter(pairs["query_key"].to_list(), pairs["_text"].to_list()))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--vllm", default="vllm")
    arguments = options.parse_args()
    examples, rounds = read_examples(arguments), arguments.rounds
    ours, usual = (open_judge(LLM, JudgeOptions(order=o)) for o in ("product-first", "query-first"))
    engine, model = ours.load(), load_causal(ours.folder, "float32")
    labels = ours.prompter.label_token_ids

    def transformers(prompts: list[Tokens]) -> np.ndarray:
        return padded_scores(model, prompts, labels, 8)

    with vllm_server(arguments.vllm, LLM) as url:
        server = open_server(ours, url, None)
        recognise(ours, server, None)
        sample = prompts_of(ours, next(fresh_pairs(examples, 16, 1)))
        others = transformers(sample), np.exp(server.logits(sample))
        gap = max(np.abs(np.exp(engine.logits(sample)) - other).max() for other in others)
        print(f"{hardware()}. The three differ by {gap:.0e} at most in a probability.")
        for repeats, skipped in ((1, 1), (5, 5 * (rounds + 1))):
            sets = list(islice(fresh_pairs(examples, PAIRS, repeats), skipped, skipped + rounds))
            judge = usual if repeats == 1 else ours
            runners = {
                "shelfjudge": on_each(engine.logits, judge, sets),
                "padded transformers": on_each(transformers, judge, sets),
                "vLLM, query first": on_each(server.logits, usual, sets),
            }
            if judge is ours:
                runners["vLLM, product first"] = on_each(server.logits, ours, sets)
            seconds = race(runners, rounds)
            batches = [prompts_of(judge, pairs) for pairs in sets]
            tokens = np.median([sum(new_token_counts(prompts)) for prompts in batches])
            for library, flops in matrix_flops(torch.float32).items():
                name = f"ceiling, {library} at {flops / 1e9:.0f} GFLOP/s"
                seconds[name] = 2 * layer_parameters(model) * tokens / flops
            length = np.mean([len(prompt) for prompts in batches for prompt in prompts])
            title = f"{repeats} queries a product, {judge.manifest.prompt.order}"
            print_rates(
                f"{title}: {length:.0f} tokens, {tokens / PAIRS:.0f} distinct", PAIRS, seconds
            )


if __name__ == "__main__":
    main()
