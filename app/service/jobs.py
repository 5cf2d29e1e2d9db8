"""Uploaded files, labelled one at a time by the batch code. Each job has a folder."""

import logging
import re
import shutil
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

from ...core.errors import InputError, ServerError, ShelfjudgeError
from ...core.files.writer import whole_file
from ...labeling.batch import Labeled, Watch
from ...labeling.live import Busy
from .options import MOST_JOBS
from .shapes import JobState

log = logging.getLogger(__name__)

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet")
RETRY_SECONDS = 5
_UNFINISHED = ("queued", "running")


class _Stopped(Exception):
    pass


class Jobs:
    def __init__(self, folder: Path, label: Callable[[Path, Path, Watch], Labeled]) -> None:
        self._folder, self._label = folder, label
        self._pool, self._stopping, self._lock = (
            ThreadPoolExecutor(1),
            threading.Event(),
            threading.Lock(),
        )
        saved = (
            JobState.model_validate_json(path.read_bytes())
            for path in sorted(folder.glob("*/job.json"))
        )
        self.states = {state.id: state for state in saved}

    def start(self) -> None:
        for state in self.states.values():
            if state.status in _UNFINISHED:
                self._pool.submit(self._run, state)

    def stop(self) -> None:
        """The running job stops at its next commit, and goes on after a restart."""
        self._stopping.set()
        self._pool.shutdown(cancel_futures=True)

    def add(self, name: str, content: IO[bytes]) -> JobState:
        """Of the file's name, only its extension is used."""
        suffix = re.sub(r".*(?=\.)", "", name.lower(), flags=re.DOTALL)
        if suffix not in SUFFIXES:
            raise InputError(f"The file's name must end in one of {', '.join(SUFFIXES)}.")
        if sum(state.status in _UNFINISHED for state in list(self.states.values())) >= MOST_JOBS:
            raise Busy(f"{MOST_JOBS} jobs are unfinished.")
        state = JobState(id=f"{time.time_ns():x}{uuid.uuid4().hex[:8]}")  # so ids sort by age
        with whole_file(self._folder / state.id / f"pairs{suffix}") as file:
            shutil.copyfileobj(content, file)
        self._update(state)
        self.states[state.id] = state
        self._pool.submit(self._run, state)
        return state

    def result(self, state: JobState) -> Path:
        return self._folder / state.id / "labels.parquet"

    def cancel(self, state: JobState) -> None:
        self._update(state, status="cancelled")

    def remove(self, state: JobState) -> None:
        self.cancel(state)
        self.states.pop(state.id, None)
        shutil.rmtree(self._folder / state.id, ignore_errors=True)

    def _update(self, state: JobState, **changes: object) -> None:
        """A finished job stays as it is, whichever thread comes second."""
        with self._lock:
            if state.status in _UNFINISHED:
                vars(state).update(changes)
                with whole_file(self._folder / state.id / "job.json") as file:
                    file.write(state.model_dump_json().encode())

    def _run(self, state: JobState) -> None:
        folder = self._folder / state.id

        def watch(done: int, total: int) -> None:
            state.progress, state.to_score = done, total
            if self._stopping.is_set() or state.status != "running":
                raise _Stopped

        self._update(state, status="running")
        while state.status == "running" and not self._stopping.is_set():
            try:
                done = self._label(next(folder.glob("pairs.*")), self.result(state), watch)
                self._update(state, status="done", result=done.counts, error=None)
            except _Stopped:
                break
            except ServerError:
                self._update(state, error="Waiting for the model server.")
                self._stopping.wait(RETRY_SECONDS)
            except ShelfjudgeError as error:
                self._update(state, status="failed", error=str(error).replace(f"{folder}/", ""))
            except Exception:
                log.exception("job failed", extra={"facts": {"job": state.id}})
                self._update(state, status="failed", error="The file could not be labelled.")
        if state.id not in self.states:  # removed while it ran
            shutil.rmtree(folder, ignore_errors=True)
