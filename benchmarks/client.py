"""A whole job through --server beside a bare loop of ready-made requests to the same vLLM."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from statistics import median

import httpx
from timing import print_rates, race
from workload import LLM, fresh_pairs, parser, read_examples, vllm_server

from shelfjudge.labeling import JudgeOptions, label
from shelfjudge.labeling.judge import open_judge
from shelfjudge.labeling.serving.check import open_server, recognise

PAIRS, REQUEST, IN_FLIGHT = 120, 20, 4


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--vllm", default="vllm")
    arguments = options.parse_args()
    judge = open_judge(LLM)
    # One shuffled pool, so that both sides get prompts of the same lengths, and none twice.
    pool = next(fresh_pairs(read_examples(arguments), 2 * PAIRS * arguments.rounds, 1))
    sets = pool.sample(fraction=1, shuffle=True, seed=0).iter_slices(PAIRS)
    with vllm_server(arguments.vllm, LLM) as url, tempfile.TemporaryDirectory() as scratch:
        server = open_server(judge, url, None)
        recognise(judge, server, None)
        seconds: dict[str, list[float]] = {"shelfjudge": [], "bare loop": []}
        for _ in range(arguments.rounds):
            ours, theirs = islice(sets, 2)
            pairs = ours.select(query="query_key", product_id="_text", title="_text")
            choice = JudgeOptions(judge=LLM, server=[url])
            seconds["shelfjudge"].append(
                label(pairs, judge=choice, store=f"{scratch}/db").scoring_seconds
            )
            prompts = sorted(
                judge.prompter(theirs["query_key"].to_list(), theirs["_text"].to_list())
            )
            bodies = [server.request(prompts[n : n + REQUEST]) for n in range(0, PAIRS, REQUEST)]
            seconds["bare loop"].append(race({"": lambda b=bodies: post_all(url, b)}, 1)[""])
    print_rates("Through vLLM", PAIRS, {name: median(times) for name, times in seconds.items()})


def post_all(url: str, bodies: list[dict]) -> None:
    with httpx.Client(base_url=url, timeout=600) as client, ThreadPoolExecutor(IN_FLIGHT) as pool:
        for answer in pool.map(lambda body: client.post("/v1/completions", json=body), bodies):
            answer.raise_for_status()


if __name__ == "__main__":
    main()
