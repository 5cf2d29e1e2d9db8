"""vLLM inside this process."""

import os
from importlib import import_module
from typing import Any

import numpy as np

from ...core.errors import InputError
from ..calibration import log_softmax
from ..engines.tree import Tokens
from ..judge import Judge
from ..model_files import gpu_bytes
from .launch import merged, private_variables


class OfflineEngine:
    lanes = 1

    def __init__(self, judge: Judge) -> None:
        # In this very process, so that killing it leaves nothing that holds a GPU.
        os.environ.update(private_variables(), VLLM_ENABLE_V1_MULTIPROCESSING="0")
        try:
            vllm: Any = import_module("vllm")
        except ImportError:
            raise InputError("--engine vllm needs `pip install vllm` on each node.") from None
        self._grades = judge.prompter.label_token_ids
        self._sampling = vllm.SamplingParams(
            max_tokens=1, temperature=0, logprob_token_ids=self._grades, detokenize=False
        )
        self._model = vllm.LLM(
            str(merged(judge)),
            dtype=judge.manifest.precision,
            max_model_len=judge.prompter.longest + 1,
            enable_prefix_caching=True,
            enforce_eager=not gpu_bytes(),  # compiling for a CPU needs a toolchain on each node
            hf_overrides={"head_dtype": "float32"},
        )

    def logits(self, prompts: list[Tokens]) -> np.ndarray:
        asked = [{"prompt_token_ids": prompt} for prompt in prompts]
        answers = self._model.generate(asked, self._sampling, use_tqdm=False)
        rows = [
            [a.outputs[0].logprobs[0][token].logprob for token in self._grades] for a in answers
        ]
        return log_softmax(np.array(rows, np.float64)).astype(np.float32)
