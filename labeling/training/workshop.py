"""The folder that a model is trained into. Its manifest arrives last, and marks it finished."""

import hashlib
import logging
import shutil
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.files.reader import naming
from ...core.records import read_json_object
from ..manifest import CHECKPOINTS

log = logging.getLogger(__name__)


def signature_in(out: Path, manifest: str) -> str | None:
    """Of the run that finished in this folder, if one did. A folder of other files is refused."""
    with naming(out):
        if (out / manifest).exists():
            return (read_json_object(out / manifest).get("report") or {}).get("signature", "")
        started = (out / CHECKPOINTS / "signature").exists()
        if not started and any(path.is_file() for path in (out, *out.rglob("*"))):
            raise InputError(f"{out} holds other files. Choose a new folder for --out.")
    return None


def start(out: Path, signature: str, finished: str | None, processes: Any) -> bool:
    """Whether there is training left to do. `signature` tells the same run from any other."""
    if finished == signature:
        log.info(f"{out} is trained already, on the same data with the same settings.")
        return False
    if finished is not None:
        raise InputError(f"{out} holds another model. Choose another --out, or delete it.")
    processes.wait_for_everyone()
    if processes.is_main_process:
        with naming(out):
            _prepare(out, signature)
    processes.wait_for_everyone()
    return True


def _prepare(out: Path, signature: str) -> None:
    marker = out / CHECKPOINTS / "signature"
    if marker.exists() and marker.read_text() == signature:
        return
    # Whatever an unfinished run with other data or settings left is of no use.
    shutil.rmtree(marker.parent, ignore_errors=True)
    for pattern in ("*.safetensors", "*.onnx", "*config.json"):
        for file in out.glob(pattern):
            file.unlink()
    marker.parent.mkdir(parents=True)
    marker.write_text(signature)


def signature_of(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def clear(out: Path) -> None:
    shutil.rmtree(out / CHECKPOINTS)
