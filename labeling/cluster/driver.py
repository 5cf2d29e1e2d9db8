"""Hand a backlog's shards to a pool of judge actors, and collect their receipts."""

import logging
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa
import ray.data
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ...core.errors import InputError, ServerError
from ..backlog import Backlog
from ..canaries import saved_canaries
from ..judge import Judge
from ..options import Cluster
from ..scoring import Committed
from ..store.store import Store
from .worker import Attempts, Worker, packed, unpacked

log = logging.getLogger(__name__)

# A lost worker's shard is scored again, so a shard should take seconds or minutes.
SMALLEST_SHARD, LARGEST_SHARD = 32, {"llm": 2048, "cross-encoder": 32_768}
SHARDS_A_WORKER = 16  # so that all finish at about the same time


def score_on_ray(
    backlog: Backlog, judge: Judge, store: Store, cluster: Cluster
) -> Iterator[Committed]:
    """Saving is idempotent, so a shard that Ray runs twice doubles nothing."""
    workers, resources = _share_out(judge, cluster.workers)
    log.info(f"Ray workers: {workers}.")
    size = backlog.size // (SHARDS_A_WORKER * workers)
    shards = backlog.shards(min(max(size, SMALLEST_SHARD), LARGEST_SHARD[judge.manifest.kind]))
    beside_us: Any = NodeAffinitySchedulingStrategy(
        ray.get_runtime_context().get_node_id(), soft=False
    )
    setup = {
        # A fresh copy, without the files that this machine has found.
        "judge": replace(judge, manifest=judge.manifest.changed(training_queries=())),
        "canaries": saved_canaries(judge) or store.judges.canaries(judge),
        "on_vllm": cluster.engine == "vllm" and judge.manifest.kind == "llm",
        "store": None if store.path else store.location,
        "attempts": ray.remote(num_cpus=0, scheduling_strategy=beside_us)(Attempts).remote(),
    }
    _quieten()
    labels, start = store.labels(judge), None
    try:
        tables = ({"number": [n], "work": [packed(shard)]} for n, shard in enumerate(shards))
        blocks: Any = [ray.put(pa.table(table)) for table in tables]
        receipts = ray.data.from_arrow_refs(blocks).map_batches(
            Worker,
            fn_constructor_kwargs=setup,
            batch_size=None,
            batch_format="pyarrow",
            # Two shards in flight hide the hand-over; more would wait behind a slow worker.
            compute=ray.data.ActorPoolStrategy(
                min_size=1, initial_size=workers, max_size=workers, max_tasks_in_flight_per_actor=2
            ),
            **resources,
        )
        for receipt in receipts.iter_rows():
            if receipt["fault"]:
                raise ServerError(f"A Ray worker stopped: {receipt['fault']}")
            # The clock starts when the first worker has loaded its model.
            start = start or time.perf_counter() - receipt["seconds"]
            if receipt["unsaved"]:
                labels.save(unpacked(receipt["unsaved"]))
            yield Committed(receipt["pairs"], receipt["failed"], time.perf_counter() - start)
    except RayError as error:
        raise ServerError(f"Ray failed, and the same command goes on from there. {error}") from None


def _share_out(judge: Judge, asked: int | None) -> tuple[int, dict[str, Any]]:
    """How many actors, and what each gets: a GPU where there are any, else a share of cores."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    gpus = int(sum(node.get("GPU", 0) for node in nodes))
    if gpus and judge.manifest.precision != "int8":
        workers = asked or gpus
        return workers, {"num_gpus": 1 / math.ceil(workers / gpus)}
    cores = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1]
    workers = asked or len(cores)
    for each in range(max(cores, default=0), 0, -1):
        if sum(count // each for count in cores) >= workers:
            return workers, {"num_cpus": each}
    raise InputError(f"The cluster has {sum(cores)} cores: too few for {workers or 1} workers.")


def _quieten() -> None:
    """The job has its own progress bar."""
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
