"""One training run, from examples to a calibrated judge with its card."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from accelerate import PartialState
from accelerate.utils import release_memory

from ...core.errors import InputError
from ...core.progress import progress_bar
from ..calibration import Calibration
from ..canaries import sing
from ..engines import Engine
from ..engines.tree import Tokens
from ..judge import INT8_MODEL, Judge, open_judge
from ..manifest import CHECKPOINTS, MANIFEST, Manifest
from ..model_files import copy_tokenizer, digest, is_judge
from ..options import Tuning
from ..prompts import Prompter
from ..templates import rubric_prompt
from . import card, workshop
from .examples import Examples

log = logging.getLogger(__name__)

MOST_HELD_OUT = 3000  # pairs; each checkpoint scores them all
_BATCH = 16
_STEP = 512  # pairs between moves of the progress bar


def run_training(
    manifest: Manifest,
    base: Path,
    examples: Examples,
    tuning: Tuning | None,
    layers: int | None,
    out: Path,
) -> Judge | None:
    """Of several processes, only the first finishes the judge and returns it."""
    if manifest.kind == "llm":
        from .llm import RECIPE, tune

        if layers:
            tune = partial(tune, layers=layers)
        else:
            manifest = manifest.changed(base_digest=digest(base))
    else:
        from .encoder import RECIPE, tune
    recipe, rows = RECIPE.tuned(tuning), examples.frame.write_ndjson()
    weights = digest(base) + f" {layers} layers" * bool(layers)
    signature = workshop.signature_of(manifest.model_dump_json(), rows, recipe, weights)
    state = PartialState(cpu=not torch.cuda.is_available())
    if not workshop.start(out, signature, workshop.signature_in(out, MANIFEST), state):
        return open_judge(str(out)) if state.is_main_process else None
    train, validation = (
        examples.where(split="train"),
        examples.held_out("validation", MOST_HELD_OUT),
    )
    log.info(f"Training on {len(train):,} pairs, and validating on {len(validation):,}.")

    def validate(prompter: Prompter, score: Callable[[list[Tokens]], np.ndarray]) -> float:
        """After calibration, as the judge will be used: overconfidence alone is no fault."""
        prompts = prompter(*validation.texts)
        parts = [score(prompts[n : n + _BATCH]) for n in range(0, len(prompts), _BATCH)]
        if not np.isfinite(logits := np.concatenate(parts)).all():
            raise InputError("Training has diverged. Lower --learning-rate.")
        chances = manifest.calibration.fit(logits, validation.targets).probabilities(logits)
        return float(card.log_losses(chances, validation.targets).mean())

    try:
        save = tune(manifest, base, train, validate, recipe, out / CHECKPOINTS)
    except torch.OutOfMemoryError:
        raise InputError("The GPU ran out of memory. Lower --batch-size.") from None
    if not state.is_main_process:
        return None
    save(out)
    del save  # it holds the model, and a GPU may have room for only one
    copy_tokenizer(base, out)
    manifest = _measured(manifest, base, examples, out)
    facts = {"training_pairs": len(train), "recipe": asdict(recipe), "signature": signature}
    facts |= {"processes": state.num_processes, "layers": layers}
    seen = {*train.frame["query_key"], *validation.frame["query_key"]}
    manifest = manifest.changed(
        report=(manifest.report or {}) | facts, training_queries=tuple(sorted(seen))
    )
    (out / "README.md").write_text(card.render(manifest), "utf-8")
    manifest.write(out)
    workshop.clear(out)
    return open_judge(str(out))


def _measured(manifest: Manifest, base: Path, examples: Examples, out: Path) -> Manifest:
    """Add the calibration, canaries and report, from the saved files as users load them."""
    validation, test = (examples.held_out(split, MOST_HELD_OUT) for split in ("validation", "test"))
    held = test if test.frame["query_key"].n_unique() > 1 else validation

    def assess(judge: Judge, engine: Engine) -> tuple[Calibration, np.ndarray]:
        logits = _logits(judge, engine, validation)
        calibration = judge.manifest.calibration.fit(logits, validation.targets)
        return calibration, logits if held is validation else _logits(judge, engine, held)

    before = None
    if is_judge(base):
        log.info("Measuring the base model.")
        release_memory()
        untuned = Judge.of(manifest.base, base, _untuned(manifest, base))
        calibration, logits = assess(untuned, untuned.load())
        before = calibration.probabilities(logits)
    log.info("Calibrating.")
    release_memory()
    judge = Judge.of(str(out), out, manifest)
    engine = judge.load()
    calibration, logits = assess(judge, engine)
    report = card.compare(held, before, calibration.probabilities(logits))
    canaries = {manifest.precision: sing(judge, engine)}
    if manifest.kind == "cross-encoder":
        from .quantize import compare, export_int8

        log.info("Making the int8 model.")
        if export_int8(out, out / INT8_MODEL):
            rounded = Judge.of(str(out), out, manifest.changed(precision="int8")).load()
            report["int8"] = compare(logits, _logits(judge, rounded, held), calibration)
            if report["int8"]["kept"]:
                canaries["int8"] = sing(judge, rounded)
        if "int8" not in canaries:
            (out / INT8_MODEL).unlink(missing_ok=True)
    return manifest.changed(calibration=calibration, canaries=canaries, report=report)


def _logits(judge: Judge, engine: Engine, examples: Examples) -> np.ndarray:
    prompts, parts = judge.prompter(*examples.texts), []
    order = sorted(range(len(prompts)), key=prompts.__getitem__)  # so that prefixes are shared
    with progress_bar(len(prompts), "pairs") as bar:
        for start in range(0, len(order), _STEP):
            parts.append(engine.logits([prompts[n] for n in order[start : start + _STEP]]))
            bar.update(len(parts[-1]))
    return np.concatenate(parts)[np.argsort(order)]


def _untuned(manifest: Manifest, base: Path) -> Manifest:
    """The base as `label --judge` would use it: an LLM gets the rubric."""
    if manifest.kind != "llm":
        return manifest
    prompt = rubric_prompt(base, manifest.scale, manifest.prompt.order)
    prompt = prompt.changed(product_tokens=manifest.prompt.product_tokens)
    return manifest.changed(prompt=prompt, base_digest=None)
