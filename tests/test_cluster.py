"""Jobs on a real Ray cluster of two nodes, on loopback."""

import json
import os
import subprocess
from pathlib import Path

import polars as pl
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import COMMAND
from polars.testing import assert_frame_equal
from processes import wait_until
from ray.cluster_utils import Cluster

from shelfjudge import labeling
from shelfjudge.core.errors import ShelfjudgeError
from shelfjudge.labeling import Store, label
from shelfjudge.labeling.backlog import Backlog
from shelfjudge.labeling.cluster.session import on_loopback
from shelfjudge.labeling.judge import Judge

PAIRS = 12_000


@pytest.fixture(scope="module")
def cluster():
    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 200 << 20}
    watchful = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    head = node | {"_system_config": watchful}
    with on_loopback():
        nodes = Cluster(initialize_head=True, head_node_args=head, enable_token_auth=False)
        nodes.second = nodes.add_node(**node)
        yield nodes
        nodes.shutdown()


@pytest.fixture(scope="module")
def work(tmp_path_factory, tuned_llm):
    """Pairs whose products recur, and their labels from a single process."""
    folder, number = tmp_path_factory.mktemp("work"), pl.int_range(PAIRS)
    pl.select(
        query=pl.format("red desk {}", number % 7),
        product_id=(number // 4).cast(pl.String),
        title=pl.format("best lamp {}", number // 4),
    ).write_parquet(path := folder / "pairs.parquet")
    return path, label(path, judge=tuned_llm, store=folder / "alone.db").labels


def start(address, pairs, judge, store):
    words = ["label", pairs, "--judge", judge.source, "--ray", address, "--store", store, "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *words, "--out", "out.parquet"], **pipes)


def count(store):
    with Store(store) as opened:
        return sum(judge["labels"] for judge in opened.status()["judges"])


def finish(job, store, expected):
    out, errors = job.communicate(timeout=120)
    assert job.returncode == 0 and "Traceback" not in errors, errors
    assert_frame_equal(pl.read_parquet("out.parquet"), expected, abs_tol=1e-4)
    assert count(store) == len(expected)
    return json.loads(out)


def actors():
    below = psutil.Process().children(recursive=True)
    return [process for process in below if process.name().startswith("ray::MapWorker")]


def test_a_killed_worker_and_a_restarted_database_lose_and_double_nothing(
    cluster, work, tuned_llm, postgres, url
):
    job = start(cluster.address, work[0], tuned_llm, url)
    wait_until(lambda: count(url) > 500, job)
    victim, _ = actors()
    victim.kill()
    before = count(url)
    wait_until(lambda: count(url) > before, job)
    postgres.control("restart", "-m", "immediate")
    assert count(url) < PAIRS
    assert finish(job, url, work[1])["scored"] == PAIRS


def test_a_killed_driver_goes_on_and_outlives_a_node(cluster, work, tuned_llm):
    store = str(Path("labels.db").absolute())
    job = start(cluster.address, work[0], tuned_llm, store)
    wait_until(lambda: count(store) > 500, job)
    opened = [file.path for actor in actors() for file in actor.open_files()]
    assert opened and store not in opened
    job.kill()
    job.communicate()
    kept = count(store)
    job = start(cluster.address, work[0], tuned_llm, store)
    wait_until(lambda: count(store) > kept, job)
    assert count(store) < PAIRS / 2
    cluster.remove_node(cluster.second, allow_graceful=False)
    done = finish(job, store, work[1])
    assert (done["reused"], done["scored"]) == (kept, PAIRS - kept)


def test_a_local_cluster_listens_on_loopback_only(work, tuned_llm):
    pl.read_parquet(work[0])[:50].write_csv("pairs.csv")
    job, addresses = start("local", "pairs.csv", tuned_llm, "labels.db"), set()

    def has_a_worker():
        return any(p.name().startswith("ray::Map") for p in below.children(recursive=True))

    below = psutil.Process(job.pid)
    wait_until(has_a_worker, job)
    family = {process.pid for process in [below, *below.children(recursive=True)]}
    for socket in (socket for socket in psutil.net_connections() if socket.pid in family):
        addresses.update(
            end.ip.removeprefix("::ffff:") for end in (socket.laddr, socket.raddr) if end
        )
    assert addresses == {"127.0.0.1"}
    finish(job, "labels.db", work[1][:50])


def test_a_shard_that_kills_every_worker_ends_the_job(cluster, shop, tuned_llm):
    class Deadly(Judge):
        def load(self):
            os._exit(1)

    judge = Deadly(tuned_llm.source, tuned_llm.manifest, tuned_llm.fingerprint)
    with pytest.raises(ShelfjudgeError, match="killed it 5 times"):
        label(shop.rows[:5], judge=judge, cluster=labeling.Cluster(cluster.address))


def test_bad_clusters_are_refused_in_words(cli, shop, encoder, cluster):
    words = "label", shop.judgments, "--catalog", shop.catalog, "--judge", encoder
    causes = {
        "--workers 2": "go with --ray",
        "--ray ray://127.0.0.1:10001": "no client mode",
        "--ray nowhere": "host:port",
        "--ray local --server 127.0.0.1": "--server or --ray",
        f"--ray {cluster.address} --workers 9": "too few for 9 workers",
    }
    for flags, cause in causes.items():
        assert cause in cli(*words, *flags.split(), status=2).err


@given(st.lists(st.tuples(st.sampled_from("abcde"), st.integers(0, 30))), st.integers(6, 20))
def test_shards_hold_each_pair_once_and_keep_a_products_queries_together(keys, size):
    with Backlog("product-first") as backlog:
        backlog.add(pl.DataFrame(keys, ["query_key", "product_hash"], orient="row"))
        shards = [shard.drop("text").rows() for shard in backlog.shards(size)]
    assert sorted(key for shard in shards for key in shard) == sorted(set(keys))
    assert all(0 < len(shard) <= 2 * size for shard in shards)
    assert sum(len({key[1] for key in shard}) for shard in shards) == len({k[1] for k in keys})
