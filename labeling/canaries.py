"""A few fixed prompts, whose logits show whether an engine has the judge's weights."""

import numpy as np

from ..core.errors import InputError
from .engines import Engine
from .judge import Judge
from .manifest import Canaries

# Saved judges hold the logits of exactly these, so they never change.
_PAIRS = {
    "oak desk": "Solid oak writing desk with two drawers | color: natural",
    "wireless mouse": "Wired optical mouse, USB | color: black",
    "phone case": "Tempered glass screen protector, pack of 3",
    "running shoes size 10": "Stainless steel garlic press",
}
_EXACT, _ROUNDED = 0.01, 0.25  # how far a logit may move in float32, and with fewer bits


class WrongWeights(InputError):
    pass


def sing(judge: Judge, engine: Engine) -> Canaries:
    return engine.logits(judge.prompter(list(_PAIRS), list(_PAIRS.values()))).tolist()


def saved_canaries(judge: Judge) -> Canaries | None:
    saved = judge.manifest.canaries
    return saved.get(judge.manifest.precision) or next(iter(saved.values()), None)


def check_canaries(judge: Judge, heard: Canaries, expected: Canaries, where: str) -> None:
    manifest = judge.manifest
    gaps = np.abs(np.subtract(heard, expected))
    # Rounding moves a logit in proportion to its size.
    within_rounding = (gaps <= _ROUNDED + 0.05 * np.abs(expected)).all()
    in_float32 = manifest.precision == "float32" and "bfloat16" not in manifest.canaries
    if gaps.max() <= _EXACT or (within_rounding and not in_float32):
        return
    advice = " If it only computes in bfloat16, pass --precision bfloat16." * bool(within_rounding)
    raise WrongWeights(
        f"{where} does not score as {judge.name} does: a canary prompt's logit is off by "
        f"{gaps.max():.3f}. No label was stored.{advice}"
    )
