"""The folder that a judge is trained into. `judge.json` arrives last, and marks it finished."""

import hashlib
import shutil
from pathlib import Path

from ...core.errors import InputError
from ...core.files.reader import naming
from ..manifest import CHECKPOINTS, MANIFEST, Manifest
from .examples import Examples


def signature_of(manifest: Manifest, examples: Examples, *settings: object) -> str:
    """Tells the same training run from any other."""
    digest = hashlib.sha256(f"{manifest.model_dump_json()} {settings}".encode())
    digest.update(examples.frame.write_ndjson().encode())
    return digest.hexdigest()


def finished_already(out: Path, signature: str) -> bool:
    """Refuses a folder that holds anything but this run, finished or not."""
    marker = out / CHECKPOINTS / "signature"
    with naming(out):
        if (out / MANIFEST).exists():
            if (Manifest.read(out).report or {}).get("signature") == signature:
                return True
            raise InputError(f"{out} holds another judge. Choose another --out, or delete it.")
        if not marker.exists() and any(path.is_file() for path in (out, *out.rglob("*"))):
            raise InputError(f"{out} holds other files. Choose a new folder for --out.")
    return False


def prepare(out: Path, signature: str) -> None:
    marker = out / CHECKPOINTS / "signature"
    with naming(out):
        if marker.exists() and marker.read_text() == signature:
            return
        # Whatever an unfinished run with other data or settings left is of no use.
        shutil.rmtree(marker.parent, ignore_errors=True)
        for pattern in ("*.safetensors", "*.onnx", "*config.json"):
            for file in out.glob(pattern):
                file.unlink()
        marker.parent.mkdir(parents=True)
        marker.write_text(signature)


def finish(out: Path, manifest: Manifest, card: str) -> None:
    (out / "README.md").write_text(card, "utf-8")
    manifest.write(out)
    shutil.rmtree(out / CHECKPOINTS)
