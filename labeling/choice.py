"""Which judge a command uses."""

import logging
from dataclasses import replace
from pathlib import Path

from ..core.errors import InputError
from .cascade import CASCADE, AnyJudge, Cascade
from .judge import Judge, open_judge, reshaped
from .model_files import gpu_bytes
from .options import JudgeOptions
from .store.judges import StoredJudges

log = logging.getLogger(__name__)

LARGE_MODEL = "mistralai/Mistral-7B-Instruct-v0.3"
LARGE_MODEL_BYTES = 20e9  # 14.5 GB of weights, and room to work
SMALL_MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"

JudgeChoice = str | Path | JudgeOptions | AnyJudge | None


def as_options(judge: JudgeChoice) -> JudgeOptions:
    if isinstance(judge, JudgeOptions):
        return judge
    return JudgeOptions(judge=judge)  # pyright: ignore[reportArgumentType]


def default_model() -> str:
    return LARGE_MODEL if gpu_bytes() >= LARGE_MODEL_BYTES else SMALL_MODEL


def choose_judge(stored: StoredJudges, options: JudgeOptions) -> AnyJudge:
    """The judge that was named; else the store's; else, for an empty store, the built-in one."""
    if isinstance(options.judge, AnyJudge):
        return options.judge
    judge = _choose(stored, options.judge and str(options.judge), options)
    log.info(f"Judge: {judge.describe()}")
    return judge


def choose_model(stored: StoredJudges, options: JudgeOptions) -> Judge:
    """The same, but of a cascade its LLM: the part that a server runs."""
    return choose_judge(stored, options).members[-1]


def _choose(stored: StoredJudges, source: str | None, options: JudgeOptions) -> AnyJudge:
    folder = Path(source or "").expanduser()
    is_folder = bool(source) and folder.is_dir()
    # A folder or a model id means what it holds today, which the store may not have seen.
    known = None if is_folder or "/" in (source or "") else stored.find(source)
    if is_folder and (folder / CASCADE).exists():
        known = Cascade.read(folder)
    if isinstance(known, Cascade):
        llm = known.members[-1].manifest
        if reshaped(llm, options) != llm or options.precision not in (None, llm.precision):
            raise InputError(f"{known.name} was fitted to its members as they are set up.")
        return known
    if known:
        precision = options.precision or known.manifest.precision
        if reshaped(known.manifest, options).changed(precision=precision) == known.manifest:
            return known
        return open_judge(known.source, replace(options, precision=precision))
    if source is None:
        if options.server:
            raise InputError("Say with --judge which model the server runs.")
        source = default_model()
        log.info(f"No judge was named and the store has none, so using {source}.")
    judge = open_judge(source, options)
    # The same command on another machine must find the labels, whatever its hardware prefers.
    models = (j for j in stored.all() if isinstance(j, Judge))
    earlier = {j.manifest.precision: j for j in models if j.source == judge.source}
    if options.precision is None and judge.manifest.precision not in earlier:
        for precision, twin in earlier.items():
            same = Judge.of(judge.source, judge.folder, judge.manifest.changed(precision=precision))
            if same.fingerprint == twin.fingerprint:
                return same
    return judge
