"""The command that starts vLLM for a judge."""

import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ...core.errors import InputError
from ...core.records import read_json_object
from ..choice import JudgeChoice, as_options, choose_model
from ..judge import Judge
from ..model_files import cache_folder, copy_tokenizer
from ..options import DEFAULT_STORE, LOOPBACK
from ..store.store import Store, StorePath

_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)  # the only limits that vLLM takes


def require_llm(judge: Judge) -> None:
    if judge.manifest.kind != "llm":
        raise InputError(f"{judge.name} is a cross-encoder. It runs in process, without a server.")


def served_name(judge: Judge) -> str:
    """vLLM's prefix cache tells adapters apart by name alone, so the name has the fingerprint."""
    return re.sub(r"[^\w.]+", "-", judge.name).lstrip("-")


def describe_flags(judge: Judge) -> str:
    """For a team that starts its own server: nothing is downloaded or merged."""
    base = [judge.manifest.base if judge.manifest.base_digest else judge.source]
    if judge.manifest.revision and not Path(base[0]).is_absolute():
        base += ["--revision", judge.manifest.revision]
    return shlex.join(["vllm", "serve", *base, *_flags(judge, bool(judge.manifest.base_digest))])


def vllm_command(
    judge: JudgeChoice = None,
    *,
    merge: bool = True,
    host: str = "127.0.0.1",
    port: int = 8000,
    vllm: str = "vllm",
    flags: Sequence[str] = (),
    store: StorePath = DEFAULT_STORE,
) -> tuple[list[str], dict[str, str]]:
    """The command line, and the variables that it adds to the environment."""
    options = as_options(judge)
    key = options.server_key or os.environ.get("VLLM_API_KEY")
    if host not in LOOPBACK and not key:
        raise InputError(f"Serving on {host} needs a key. Set SHELFJUDGE_SERVER_KEY.")
    with Store(store, create=False) as opened:
        chosen = choose_model(opened.judges, options)
    require_llm(chosen)
    program = shutil.which(vllm) or shutil.which(vllm, path=Path(sys.executable).parent)
    if not program:
        raise InputError(
            f"{vllm} was not found. Run `pip install vllm`, or name the `vllm` of another "
            "environment with --vllm PATH."
        )
    as_adapter = bool(chosen.manifest.base_digest) and not merge
    weights = chosen.base_folder() if as_adapter else merged(chosen)
    address = ["--host", host, "--port", str(port)]
    command = [program, "serve", str(weights), *address, *_flags(chosen, as_adapter)]
    return [*command, *flags], private_variables() | ({"VLLM_API_KEY": key} if key else {})


def private_variables() -> dict[str, str]:
    """Left alone, vLLM reports its use, and finds its address by aiming at a public one."""
    private = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1"}
    private |= {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    return {name: os.environ.get(name, value) for name, value in private.items()}


def _flags(judge: Judge, as_adapter: bool) -> list[str]:
    flags = {
        "--served-model-name": "base" if as_adapter else served_name(judge),
        "--dtype": judge.manifest.precision,
        "--max-model-len": str(judge.prompter.longest + 1),
        "--hf-overrides": '{"head_dtype": "float32"}',  # bfloat16 logits tie
    }
    if as_adapter:
        rank = read_json_object(judge.folder / "adapter_config.json")["r"]
        flags["--max-lora-rank"] = str(min(limit for limit in _RANKS if limit >= rank))
        flags["--lora-modules"] = f"{served_name(judge)}={judge.folder}"
    switches = ["--enable-prefix-caching", *["--enable-lora"] * as_adapter]
    return [*(word for flag in flags.items() for word in flag), *switches]


def merged(judge: Judge) -> Path:
    """An ordinary checkpoint. An adapter is folded in once, and the result cached."""
    if not judge.manifest.base_digest:
        return judge.folder
    folder = cache_folder("merged") / judge.fingerprint
    if not folder.exists():
        from ..engines.causal import load_causal

        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            partial, base = Path(scratch) / "model", judge.base_folder()
            load_causal(base, judge.manifest.precision, judge.folder).save_pretrained(partial)
            copy_tokenizer(base, partial)
            with suppress(OSError):  # another process got there first
                partial.rename(folder)
    return folder
