"""Load a transformers model onto the best device."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers.utils import logging

from ...core.errors import InputError


def load_model(loader: Any, folder: Path, precision: str, **options: Any) -> Any:
    logging.disable_progress_bar()
    # One GPU a process: `accelerate launch` sets the current one.
    device = torch.cuda.current_device() if torch.cuda.is_available() else "cpu"
    try:
        return loader.from_pretrained(
            folder, dtype=precision, device_map={"": device}, use_safetensors=True, **options
        )
    except torch.OutOfMemoryError:
        raise InputError(f"{folder} does not fit in the GPU's free memory.") from None
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"{folder} can't be loaded: {str(error).splitlines()[0]}") from None
