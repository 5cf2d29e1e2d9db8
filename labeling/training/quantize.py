"""Give a trained cross-encoder an int8 twin for CPUs, and keep it only if the two agree."""

import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.stats import spearmanr
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification

from ..calibration import Calibration

log = logging.getLogger(__name__)

LEAST_CORRELATION, MOST_MEAN_SHIFT = 0.995, 0.02  # of the ranks; of a grade's probability


class _OnePrompt(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, token_type_ids: Tensor) -> Tensor:
        typed = getattr(self.model.config, "type_vocab_size", 0) > 1
        return self.model(input_ids, **({"token_type_ids": token_type_ids} if typed else {})).logits


def export_int8(folder: Path, out: Path) -> bool:
    """False for a model that the exporter can't follow: its judge then runs in float32."""
    from onnxruntime.quantization import quantize_dynamic

    model = AutoModelForSequenceClassification.from_pretrained(folder, attn_implementation="eager")
    example = torch.full((1, 16), 5), torch.zeros(1, 16, dtype=torch.long)
    length = {1: torch.export.Dim.DYNAMIC}
    try:
        with tempfile.TemporaryDirectory(dir=folder) as scratch, quiet():
            plain = Path(scratch) / "model.onnx"
            program: Any = torch.onnx.export(
                _OnePrompt(model).eval(), example, dynamic_shapes=(length, length), verbose=False
            )
            program.save(plain)
            # With 7-bit weights, processors without VNNI don't overflow, and all give one result.
            quantize_dynamic(
                plain, out, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True
            )
    except (torch.onnx.OnnxExporterError, ValueError) as error:
        log.warning(f"No int8 model was made: {str(error).splitlines()[0]}")
        return False
    return True


def compare(exact: np.ndarray, rounded: np.ndarray, calibration: Calibration) -> dict[str, Any]:
    shifts = np.abs(calibration.probabilities(exact) - calibration.probabilities(rounded))
    shift = float(shifts.max(axis=1).mean())
    result: Any = spearmanr(exact[:, 0], rounded[:, 0])
    correlation = float(np.nan_to_num(result.statistic))
    kept = correlation > LEAST_CORRELATION and shift < MOST_MEAN_SHIFT
    return {"pairs": len(exact), "rank_correlation": correlation, "mean_shift": shift, "kept": kept}


@contextmanager
def quiet() -> Iterator[None]:
    """The ONNX exporter's and quantizer's advice is for developers."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
