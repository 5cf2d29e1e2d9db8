"""A cross-encoder in int8 on ONNX Runtime."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from .tree import Tokens


class Int8Engine:
    """One prompt a call and one call a core. Activations get one scale for each call, so a batch
    would make a label depend on its neighbours; a single prompt also needs no padding."""

    lanes = 1

    def __init__(self, model: Path, separator: int) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._separator = separator
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        # Ray tells each actor its share of the cores through this variable, which torch obeys too.
        self._pool = ThreadPoolExecutor(int(os.environ.get("OMP_NUM_THREADS") or 0) or cores)

    def logits(self, prompts: list[Tokens]) -> np.ndarray:
        return np.concatenate(list(self._pool.map(self._one, prompts)))

    def _one(self, prompt: Tokens) -> Any:
        second = np.arange(len(prompt)) > prompt.index(self._separator)
        inputs = {"input_ids": np.array([prompt]), "token_type_ids": second[None].astype(np.int64)}
        wanted = {node.name: inputs[node.name] for node in self._session.get_inputs()}
        return self._session.run(None, wanted)[0]
