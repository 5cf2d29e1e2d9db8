"""The vLLM client under faults, which a stand-in server injects around the real model."""

import json
import shlex
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from shelfjudge.core.errors import ShelfjudgeError
from shelfjudge.labeling import JudgeOptions, Store, label, scoring
from shelfjudge.labeling.serving import client


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, {"data": [{"id": "any name"}]})

    def do_POST(self):
        server, request = (
            self.server,
            json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
        )
        with server.lock:
            server.times.append(time.monotonic())
            fault = server.fault(len(server.times))
            rows = server.engine.logits(request["prompt"]) * (
                fault if isinstance(fault, float) else 1
            )
        if fault == "dead":
            return self.connection.close()
        if fault == "busy":
            return self.answer(429, {"error": "busy"}, {"Retry-After": "1"})
        names = [f"token_id:{token}" for token in request["logprob_token_ids"]]
        tops = [dict(list(zip(names, row, strict=True))[fault == "old" :]) for row in rows.tolist()]
        choices = [{"index": n, "logprobs": {"top_logprobs": [top]}} for n, top in enumerate(tops)]
        return self.answer(200, {"choices": choices[::-1]})

    def answer(self, status, body, headers=None):
        self.send_response(status)
        for header in (headers or {}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def start(tuned_llm, monkeypatch):
    """Takes a function from a request's number to its fault."""
    monkeypatch.setattr(client, "LONGEST_BACK_OFF", 0.01)
    servers = []

    def run(fault):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        vars(server).update(engine=tuned_llm.load(), fault=fault, times=[], lock=threading.Lock())
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        servers.append(server)
        return server

    yield run
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def label_on(tuned_llm, shop):
    def run(*servers, **options):
        urls = [f"http://127.0.0.1:{server.server_port}" for server in servers]
        return label(shop.rows, judge=JudgeOptions(judge=tuned_llm.source, server=urls, **options))

    return run


def test_retry_after_is_honoured_and_answers_are_matched_by_index(start, label_on, tuned_llm, shop):
    server = start(lambda number: "busy" if number == 1 else None)
    there = label_on(server).labels["relevance"].to_list()
    assert server.times[1] - server.times[0] >= 1
    here = label(shop.rows, judge=tuned_llm.source, store="here.db").labels["relevance"].to_list()
    assert there == pytest.approx(here, abs=1e-4)


def test_a_dead_server_stops_the_job_and_it_goes_on_later(start, label_on):
    with pytest.raises(ShelfjudgeError, match=r"can't be reached.*goes on from what was stored"):
        label_on(start(lambda number: "dead" if number > 7 else None))
    resumed = label_on(start(lambda _: None))
    assert (resumed.failed, resumed.scored + resumed.reused) == (0, 320)
    assert min(resumed.scored, resumed.reused) > 0


def test_several_servers_share_the_work_and_outlive_one(start, label_on):
    dying, sound = start(lambda number: "dead" if number > 3 else None), start(lambda _: None)
    assert label_on(dying, sound).scored == 320
    assert len(dying.times) > 3 and len(sound.times) > 3


def test_a_server_that_was_given_up_is_taken_again(start, label_on, monkeypatch):
    monkeypatch.setattr(client, "RETAKE_SECONDS", 0)
    monkeypatch.setattr(client, "ATTEMPTS", 1)
    monkeypatch.setattr(scoring, "LARGEST_REQUEST", 4)
    lapsing = start(lambda number: "dead" if number == 2 else None)
    assert label_on(lapsing, start(lambda _: None)).scored == 320
    assert len(lapsing.times) > 12


def test_a_server_that_comes_back_with_other_weights_stores_nothing(start, label_on):
    with pytest.raises(ShelfjudgeError, match="does not score as"):
        label_on(start(lambda number: None if number == 1 else "dead" if number < 6 else 3.0))
    assert Store().status()["judges"][0]["labels"] == 0


def test_a_missing_grade_is_an_error_never_a_zero(start, label_on):
    with pytest.raises(ShelfjudgeError, match=r"vLLM 0\.26"):
        label_on(start(lambda _: "old"))


def test_a_rounding_server_is_admitted_under_its_own_precision(start, label_on):
    server = start(lambda _: 1.03)
    with pytest.raises(ShelfjudgeError, match="--precision bfloat16"):
        label_on(server)
    assert label_on(server, precision="bfloat16").scored == 320


def test_serve_refuses_what_is_unsafe_or_impossible(cli, tuned_llm, encoder):
    words = "judge", "serve", "--dry-run", "--vllm", "true"
    command = shlex.split(cli(*words, tuned_llm.source, "--adapter", "--", "--seed", "1").out)
    assert command[command.index("--host") + 1] == "127.0.0.1"
    assert command[-3:] == ["--enable-lora", "--seed", "1"]
    assert "needs a key" in cli(*words, tuned_llm.source, "--host", "0.0.0.0", status=2).err
    assert "cross-encoder" in cli(*words, encoder, status=2).err
