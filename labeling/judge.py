"""A judge: a manifest, the files that it goes with, and a fingerprint of both."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from ..core.errors import InputError
from ..core.products import DEFAULT_FIELDS
from ..core.records import Record, read_json_object
from ..core.scales import ESCI, Scale, load_scale
from .calibration import Calibration
from .engines import Engine
from .manifest import CHECKPOINTS, MANIFEST, Kind, Manifest
from .model_files import digest, find_model, gpu_bytes, kind_of
from .options import JudgeOptions, Precision, Shape
from .prompts import Prompt, Prompter
from .templates import encoder_prompt, rubric_prompt, short_prompt

INT8_MODEL = "model_int8.onnx"


@dataclass(frozen=True, eq=False)
class Judge:
    """Its files are opened on first use, so reading stored labels needs none of them."""

    source: str  # a model id, or a folder's absolute path
    manifest: Manifest
    fingerprint: str

    @classmethod
    def of(cls, source: str, folder: Path, manifest: Manifest) -> "Judge":
        judge = cls(source, manifest, _fingerprint(folder, manifest))
        vars(judge)["folder"] = folder
        return judge

    @property
    def name(self) -> str:
        return f"{Path(self.source).name}@{self.fingerprint[:12]}"

    @property
    def members(self) -> tuple["Judge"]:
        """The models that score, in turn. Only a cascade has several."""
        return (self,)

    def describe(self) -> str:
        manifest = self.manifest
        calibrated = "calibrated" if manifest.calibration.fitted else "uncalibrated"
        facts = manifest.kind, f"{manifest.scale.name} scale", manifest.precision, calibrated
        return f"{self.name} ({', '.join(facts)})"

    @cached_property
    def folder(self) -> Path:
        folder, _ = find_model(self.source, self.manifest.revision)
        if _fingerprint(folder, self.manifest) != self.fingerprint:
            raise InputError(
                f"{self.source} no longer holds the judge {self.name}. To label with what it "
                f"holds now, pass --judge {self.source}, or pin it with `shelfjudge judge use`."
            )
        return folder

    @cached_property
    def prompter(self) -> Prompter:
        return Prompter(self.manifest.prompt, self.folder)

    def base_folder(self) -> Path:
        """The weights that an adapter goes on; for any other judge, its own."""
        if self.manifest.base_digest is None:
            return self.folder
        folder, _ = find_model(self.manifest.base, self.manifest.revision)
        if digest(folder) != self.manifest.base_digest:
            raise InputError(
                f"{self.manifest.base} is not the model that {self.name} was tuned on."
            )
        return folder

    def load(self) -> Engine:
        """An engine in this process."""
        precision, prompter = self.manifest.precision, self.prompter
        if precision == "int8":
            from .engines.int8 import Int8Engine

            return Int8Engine(self.folder / INT8_MODEL, prompter.between[0])
        if self.manifest.kind == "cross-encoder":
            from .engines.encoder import EncoderEngine, load_encoder

            return EncoderEngine(load_encoder(self.folder, precision), prompter.between[0])
        from .engines.causal import CausalEngine, load_causal

        adapter = self.folder if self.manifest.base_digest else None
        model = load_causal(self.base_folder(), precision, adapter)
        return CausalEngine(model, prompter.label_token_ids, prompter.longest)

    def labels(self, logits: np.ndarray) -> pl.DataFrame:
        """The labels table's own columns. A row of NaN gives nulls."""
        scale = self.manifest.scale
        with np.errstate(invalid="ignore"):
            chances = self.manifest.calibration.probabilities(logits)
        columns = {
            "relevance": (chances @ scale.values).clip(0, 1),
            "grade": pl.Series(scale.names).gather(chances.argmax(axis=1)),
            **{f"p_{name}": chances[:, k] for k, name in reversed(list(enumerate(scale.names)))},
        }
        frame = pl.DataFrame(columns).select(
            pl.when(pl.col("relevance").is_not_nan()).then(pl.all())
        )
        return frame.with_columns(judge=pl.lit(self.name))

    @property
    def outputs(self) -> int:
        """How many logits the model gives for a pair."""
        return len(self.manifest.prompt.answers) or 1


class SavedJudge(Record):
    """A judge as a ranker or a cascade remembers it."""

    source: str
    manifest: Manifest
    fingerprint: str

    @classmethod
    def of(cls, judge: Judge) -> "SavedJudge":
        return cls(source=judge.source, manifest=judge.manifest, fingerprint=judge.fingerprint)

    def open(self) -> Judge:
        return Judge(self.source, self.manifest, self.fingerprint)


def open_judge(source: str, options: JudgeOptions | None = None) -> Judge:
    """A trained judge's folder, or a published model that is used as it is."""
    options = options or JudgeOptions()
    folder, revision = find_model(source)
    source = source if revision else str(folder)
    if (folder / MANIFEST).exists():
        manifest = Manifest.read(folder)
        if reshaped(manifest, options) != manifest:
            raise InputError(
                f"{source} was trained with its scale, fields, order and token budget. Leave "
                "those options out; `shelfjudge judge show` prints them."
            )
        has_int8 = "int8" in manifest.canaries
        precision = "int8" if has_int8 and not gpu_bytes() else manifest.precision
    else:
        if (folder / CHECKPOINTS / "signature").exists():
            raise InputError(f"{source} is still in training. The same command goes on with it.")
        kind, scale = kind_of(folder), load_scale(options.scale or ESCI)
        manifest = new_manifest(source, revision, folder, kind, scale, options, rubric=True)
        has_int8 = False
        precision = "bfloat16" if options.server else manifest.precision
    precision: Precision = options.precision or precision
    if precision == "int8" and not has_int8:
        raise InputError(f"{source} has no checked int8 model. Training a cross-encoder makes one.")
    return Judge.of(source, folder, manifest.changed(precision=precision))


def new_manifest(
    base: str,
    revision: str | None,
    folder: Path,
    kind: Kind,
    scale: Scale,
    shape: Shape,
    *,
    rubric: bool,
) -> Manifest:
    if kind == "cross-encoder":
        if shape.order == "product-first":
            raise InputError("A cross-encoder reads the query first; --order is for LLMs.")
        prompt = encoder_prompt(folder)
    else:
        prompt = (rubric_prompt if rubric else short_prompt)(
            folder, scale, shape.order or "product-first"
        )
    manifest = Manifest(
        kind=kind,
        base=base,
        revision=revision,
        scale=scale,
        fields=DEFAULT_FIELDS,
        prompt=prompt,
        precision="bfloat16" if kind == "llm" and gpu_bytes() else "float32",
        calibration=Calibration.neutral(len(scale.grades), kind == "cross-encoder"),
    )
    manifest = reshaped(manifest, replace(shape, scale=None))
    room = read_json_object(folder / "config.json").get("max_position_embeddings")
    # RoBERTa's first two positions are not for tokens.
    if room and (longest := Prompter(manifest.prompt, folder).longest) > room - 2:
        raise InputError(
            f"{base} reads {room - 2} tokens, and a prompt may have {longest}. "
            "Lower --product-tokens."
        )
    return manifest


def reshaped(manifest: Manifest, shape: Shape) -> Manifest:
    asked = {"order": shape.order, "product_tokens": shape.product_tokens}
    prompt = manifest.prompt.model_dump() | {k: v for k, v in asked.items() if v is not None}
    return manifest.changed(
        scale=load_scale(shape.scale or manifest.scale),
        fields=shape.field_names or manifest.fields,
        prompt=Prompt.parse(prompt, "The judge's options"),
    )


def _fingerprint(folder: Path, manifest: Manifest) -> str:
    """Covers whatever decides a logit or its meaning. Calibration is applied on reading."""
    prompt = manifest.prompt
    parts = [
        digest(folder),
        manifest.base_digest or "",
        manifest.precision,
        *manifest.scale.names,
        *manifest.fields,
        *(prompt.before, prompt.between, prompt.after, prompt.order, *prompt.answers),
        *(str(prompt.query_tokens), str(prompt.product_tokens)),
    ]
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()
