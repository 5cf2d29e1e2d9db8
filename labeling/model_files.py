"""Find a model's files, and tell when their content has changed."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from ..core.errors import InputError
from ..core.records import read_json_object
from .manifest import Kind

_CAUSAL = ("ForCausalLM", "LMHeadModel")
_DOWNLOADED = ["*.json", "model*.safetensors", "*.txt", "*.model", "*.jinja"]
_DECISIVE = ["*.safetensors", "*.onnx", "*config.json", "tokenizer.*", "vocab.*", "merges.txt"]


def cache_folder(name: str) -> Path:
    return user_cache_path("shelfjudge") / name


def find_model(source: str, revision: str | None = None) -> tuple[Path, str | None]:
    """A local folder, or a hub model's download with its commit."""
    if (folder := Path(source).expanduser()).is_dir():
        folder, revision = folder.resolve(), None
    else:
        from huggingface_hub import snapshot_download

        try:
            found = snapshot_download(
                source, revision=revision, allow_patterns=_DOWNLOADED, ignore_patterns=["*/*"]
            )
        except Exception as error:  # the hub client raises its own, httpx's and the system's
            cause = next(filter(None, str(error).splitlines()), type(error).__name__)
            raise InputError(
                f"{source} is not a folder, and can't be fetched as a model id: {cause} "
                "(A gated model needs `hf auth login`.)"
            ) from None
        folder = Path(str(found))
        revision = folder.name
    if not any(folder.glob("*.safetensors")):
        raise InputError(f"{source} has no .safetensors weights, and no other kind is loaded.")
    return folder, revision


def kind_of(folder: Path, trainable: bool = False) -> Kind:
    """With `trainable`, a bare encoder counts as a cross-encoder: training gives it a head."""
    architecture = _architecture(folder)
    if not trainable and not is_judge(folder):
        raise InputError(
            f"A judge is a causal LLM or a cross-encoder with one logit, and this {architecture} "
            "is neither. `shelfjudge judge train --base` makes one from any BERT-like model."
        )
    return "llm" if architecture.endswith(_CAUSAL) else "cross-encoder"


def is_judge(folder: Path) -> bool:
    """Whether a model can score pairs as it is."""
    outputs = len(read_json_object(folder / "config.json").get("id2label", "01"))
    return _architecture(folder).endswith(_CAUSAL + ("ForSequenceClassification",) * (outputs == 1))


def _architecture(folder: Path) -> str:
    return "".join(read_json_object(folder / "config.json").get("architectures") or ["model"])


def digest(folder: Path) -> str:
    """A hash of the weights, configuration and tokenizer in a folder, wherever it is moved."""
    files = sorted({file for pattern in _DECISIVE for file in folder.glob(pattern)})
    listing = "".join(f"{file.name} {_file_digest(file)}\n" for file in files)
    return hashlib.sha256(listing.encode()).hexdigest()


def _file_digest(file: Path) -> str:
    # No program can set a file's change time, so new content never finds an old hash.
    stat = file.stat()
    identity = f"{file.resolve()} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
    note = cache_folder("digests") / hashlib.sha256(identity.encode()).hexdigest()
    with suppress(OSError):
        if len(known := note.read_text()) == 64:
            return known
    with file.open("rb") as content:
        result = hashlib.file_digest(content, "sha256").hexdigest()
    with suppress(OSError):  # a read-only home only costs time
        if stat.st_size > 1 << 24:
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(result)
    return result


def gpu_bytes() -> int:
    """The first GPU's memory, or 0. Importing torch takes seconds, so look for a driver first."""
    if not (shutil.which("nvidia-smi") or Path("/dev/nvidiactl").exists()):
        return 0
    import torch

    return torch.cuda.get_device_properties(0).total_memory if torch.cuda.is_available() else 0


def copy_tokenizer(source: Path, target: Path) -> None:
    for pattern in ("tokenizer*", "special_tokens_map.json", "vocab.*", "merges.txt", "*.model"):
        for file in source.glob(pattern):
            shutil.copyfile(file, target / file.name)
