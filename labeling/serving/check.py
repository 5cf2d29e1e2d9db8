"""Whether a vLLM server really serves a judge."""

import os
from contextlib import closing
from pathlib import Path
from typing import Any

from ...core.errors import InputError, PromptError, ServerError, ShelfjudgeError
from ..canaries import check_canaries, saved_canaries, sing
from ..choice import JudgeChoice, as_options, choose_model
from ..judge import Judge
from ..manifest import Canaries
from ..options import DEFAULT_STORE
from ..store.store import Store, StorePath
from .client import Server
from .launch import describe_flags, require_llm, served_name

MOST_MODELS_TRIED = 8


def open_server(judge: Judge, url: str, key: str | None) -> Server:
    require_llm(judge)
    return Server(url, key or os.environ.get("VLLM_API_KEY"), judge.prompter.label_token_ids)


def recognise(judge: Judge, server: Server, expected: Canaries | None) -> Canaries:
    """Point the client at the server's model that scores the canaries as the judge does."""
    names = served_name(judge), Path(judge.source).name

    def is_named(card: dict[str, Any]) -> bool:
        # The hub's cache keeps a model in a folder called models--owner--name.
        parts = (Path(str(card.get(key)).replace("--", "/")).parts for key in ("id", "root"))
        return any(name in part for part in parts for name in names)

    cards = server.models()
    # With nothing to compare against, only a name can vouch for the weights.
    named = [card for card in cards if is_named(card)]
    tried = named + [card for card in cards if expected and card not in named]
    faults: list[ShelfjudgeError] = []
    for card in tried[:MOST_MODELS_TRIED]:
        server.model = card["id"]
        try:
            heard = sing(judge, server)
            check_canaries(judge, heard, expected or heard, f"{server.model} on {server.url}")
        except PromptError as error:
            faults.append(ServerError(f"{server.url} can't score a short prompt: {error}."))
        except InputError as error:
            faults.append(error)
        else:
            return heard
    if faults:
        raise faults[0]
    served = ", ".join(str(card.get("id")) for card in cards) or "nothing"
    raise ServerError(
        f"{server.url} serves {served}, not {judge.source}. If that is the same model, serve it "
        f"with --served-model-name {served_name(judge)}."
    )


def check_servers(judge: JudgeChoice, *, store: StorePath = DEFAULT_STORE) -> dict[str, Any]:
    """For each of the options' servers, whether it will do; and the flags that one needs."""
    options = as_options(judge)
    if not options.server:
        raise InputError("Name the server to check with --server URL.")
    with Store(store, create=False) as opened:
        chosen = choose_model(opened.judges, options)
        expected = saved_canaries(chosen) or opened.judges.canaries(chosen)
    results = []
    for url in options.server:
        with closing(open_server(chosen, url, options.server_key)) as server:
            problem = _problem(chosen, server, expected)
        model = None if problem else server.model
        results.append({"url": server.url, "ok": not problem, "model": model, "problem": problem})
    return {
        "judge": chosen.name,
        "ok": all(result["ok"] for result in results),
        "weights_compared": expected is not None,
        "servers": results,
        "flags": describe_flags(chosen),
    }


def _problem(judge: Judge, server: Server, expected: Canaries | None) -> str | None:
    try:
        recognise(judge, server, expected)
        server.logits([judge.prompter.between[:1] * judge.prompter.longest])
    except PromptError as error:
        return f"A prompt may have {judge.prompter.longest} tokens, and {error}."
    except ShelfjudgeError as error:
        return str(error)
    return None
