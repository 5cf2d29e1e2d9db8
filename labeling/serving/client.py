"""Score on one or several vLLM servers."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
import numpy as np
import stamina

from ...core.errors import InputError, PromptError, ServerError
from ..calibration import log_softmax
from ..engines import SERVER_LANES
from ..engines.tree import Tokens

log = logging.getLogger(__name__)

TIMEOUT = httpx.Timeout(300, connect=10)
ATTEMPTS, LONGEST_BACK_OFF, LONGEST_RETRY_AFTER = 8, 4.0, 120.0
RETAKE_SECONDS = 60  # after which a server that has died gets another try
_WORTH_A_RETRY = {408, 429, 500, 502, 503, 504}


class Server:
    """One vLLM, and the name under which it serves our model."""

    lanes = SERVER_LANES

    def __init__(self, url: str, key: str | None, label_token_ids: list[int]) -> None:
        try:
            base = httpx.URL(url if "://" in url else f"http://{url}")
            base = base.copy_with(path=base.path.rstrip("/").removesuffix("/v1"))
            headers = {"Authorization": f"Bearer {key.strip()}"} if key else {}
            self._client = httpx.Client(base_url=base, headers=headers, timeout=TIMEOUT)
        except (httpx.InvalidURL, ValueError):
            raise InputError("--server takes a URL, and --server-key plain ASCII text.") from None
        self.url = str(base.copy_with(userinfo=b""))  # for messages, so without a password
        self.model = ""
        self.interruptions = 0  # it may come back from one with other weights
        self._label_token_ids = label_token_ids

    def close(self) -> None:
        self._client.close()

    def models(self) -> list[dict[str, Any]]:
        try:
            return [dict(card) for card in self._ask("GET", "/v1/models", attempts=3)["data"]]
        except (KeyError, TypeError, ValueError, PromptError):
            raise ServerError(f"{self.url} does not list its models as vLLM does.") from None

    def logits(self, prompts: list[Tokens]) -> np.ndarray:
        answer = self._ask("POST", "/v1/completions", self.request(prompts), ATTEMPTS)
        try:
            by_index = {c["index"]: c["logprobs"]["top_logprobs"][0] for c in answer["choices"]}
            rows = [
                [by_index[index][f"token_id:{token}"] for token in self._label_token_ids]
                for index in range(len(prompts))
            ]
            return log_softmax(np.array(rows, np.float64)).astype(np.float32)
        except (LookupError, TypeError, ValueError):
            raise ServerError(
                f"{self.url} did not give each grade's log-probability. That needs vLLM 0.26 or "
                "later, which knows `logprob_token_ids`."
            ) from None

    def request(self, prompts: list[Tokens]) -> dict[str, Any]:
        return {
            "model": self.model,
            "prompt": prompts,  # as text, a prompt would get a second start token
            "max_tokens": 1,
            "temperature": 0,
            "logprobs": 0,
            "logprob_token_ids": self._label_token_ids,
            "return_tokens_as_token_ids": True,
        }

    def _ask(self, method: str, path: str, body: Any = None, attempts: int = 1) -> Any:
        retries = stamina.retry_context(
            _back_off, attempts=attempts, timeout=None, wait_initial=0.25, wait_max=LONGEST_BACK_OFF
        )
        try:
            for attempt in retries:
                if attempt.num == 2:
                    log.warning(f"{self.url} is busy or down. Trying again.")
                with attempt:
                    return self._once(method, path, body)
        except httpx.HTTPStatusError as error:
            status, cause = error.response.status_code, _cause(error.response)
            if status in (400, 413):
                raise PromptError(f"the server refused it: {cause}") from None
            advice = " Give its API key with --server-key." * (status in (401, 403))
            raise ServerError(f"{self.url} answered {status}: {cause}.{advice}") from None
        except httpx.HTTPError as error:
            raise ServerError(f"{self.url} can't be reached: {error!r}.") from None
        except ValueError:
            raise ServerError(f"{self.url} did not answer in JSON. Is it a vLLM?") from None

    def _once(self, method: str, path: str, body: Any) -> Any:
        try:
            return self._client.request(method, path, json=body).raise_for_status().json()
        except httpx.HTTPError as error:
            busy = isinstance(error, httpx.HTTPStatusError) and error.response.status_code < 500
            self.interruptions += not busy
            raise


def _back_off(error: BaseException) -> bool | float:
    """Whether to try again, or after how many seconds where the server says."""
    if not isinstance(error, httpx.HTTPStatusError):
        return isinstance(error, httpx.TransportError)
    response = error.response
    if response.status_code not in _WORTH_A_RETRY or "add_lora" in response.text:
        return False
    after = response.headers.get("Retry-After", "")
    try:
        wait = (
            int(after)
            if after.isdigit()
            else parsedate_to_datetime(after).timestamp() - time.time()
        )
    except ValueError:
        return True
    return min(max(float(wait), 0.1), LONGEST_RETRY_AFTER)


def _cause(response: httpx.Response) -> str:
    try:
        error = response.json()["error"]
        return str(error if isinstance(error, str) else error["message"])[:300].rstrip(".")
    except (ValueError, LookupError, TypeError):
        return response.reason_phrase


class Fleet:
    """Sends each call to the least busy server, and goes on without one that has died."""

    def __init__(self, servers: Sequence[Server], verify: Callable[[Server], object]) -> None:
        self.lanes = sum(server.lanes for server in servers)
        self._busy = dict.fromkeys(servers, 0)
        self._verified_at = {server: server.interruptions for server in servers}
        self._verify, self._lost_at = verify, dict[Server, float]()
        self._lock = threading.Lock()
        self._fault = ""

    def logits(self, prompts: list[Tokens]) -> np.ndarray:
        while server := self._take():
            try:
                logits = server.logits(prompts)
                if (seen := server.interruptions) != self._verified_at[server]:
                    self._verify(server)
                    self._verified_at[server] = seen
                return logits
            except ServerError as error:
                with self._lock:
                    self._fault, self._lost_at[server] = str(error), time.monotonic()
                    if self._busy.pop(server, None) is not None and self._busy:
                        log.warning(f"{error} Going on with the other servers.")
            finally:
                with self._lock:
                    if server in self._busy:
                        self._busy[server] -= 1
        raise ServerError(f"{self._fault} The same command goes on from what was stored.")

    def _take(self) -> Server | None:
        with self._lock:
            for lost, since in list(self._lost_at.items()):
                # Not when all are lost: the job must end then.
                if self._busy and time.monotonic() - since > RETAKE_SECONDS:
                    self._busy.setdefault(lost, 0)
                    del self._lost_at[lost]
            server = min(self._busy, key=self._busy.__getitem__, default=None)
            if server:
                self._busy[server] += 1
            return server
