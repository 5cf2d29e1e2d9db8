"""Real pairs for the benchmarks, and a vLLM to race against."""

import argparse
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import httpx
import polars as pl

from shelfjudge.core.files.reader import Reader
from shelfjudge.core.products import DEFAULT_FIELDS
from shelfjudge.labeling import JudgeOptions, vllm_command
from shelfjudge.labeling.training.examples import Examples, from_file

LLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument("judgments")
    result.add_argument("catalog")
    result.add_argument("--rounds", type=int, default=3)
    return result


def read_examples(arguments: argparse.Namespace) -> Examples:
    return from_file(Reader(), arguments.judgments, arguments.catalog, DEFAULT_FIELDS, None)


def fresh_pairs(examples: Examples, count: int, queries_a_product: int) -> Iterator[pl.DataFrame]:
    """Sets of pairs that share no product, so that no cache carries over from one to the next."""
    frame = examples.frame.unique("_text", maintain_order=True).select("query_key", "_text")
    queries = frame["query_key"].unique(maintain_order=True)
    for part in frame.iter_slices(count // queries_a_product):
        others = [
            part.with_columns(query_key=pl.lit(query))
            for query in queries.filter(~queries.is_in(part["query_key"].implode()))[
                : queries_a_product - 1
            ]
        ]
        yield pl.concat([part, *others])


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def vllm_server(program: str, judge: str) -> AbstractContextManager[str]:
    options, port = JudgeOptions(judge=judge, precision="float32"), free_port()
    command, variables = vllm_command(options, port=port, vllm=program)
    return serving(command, port, **variables)


@contextmanager
def serving(command: list[str], port: int, **variables: str) -> Iterator[str]:
    url, quiet = f"http://127.0.0.1:{port}", subprocess.DEVNULL
    with subprocess.Popen(
        command, env=os.environ | variables, stdout=quiet, stderr=quiet
    ) as server:
        try:
            while not _healthy(url):
                if server.poll() is not None:
                    raise RuntimeError(f"It stopped: {' '.join(command)}")
                time.sleep(1)
            yield url
        finally:
            server.terminate()


def _healthy(url: str) -> bool:
    try:
        return httpx.get(f"{url}/health").is_success
    except httpx.TransportError:
        return False
