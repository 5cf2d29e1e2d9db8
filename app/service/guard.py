"""What every request passes first: who may ask, how much, and a record of it."""

import base64
import hmac
import json
import logging
import re
import time
import traceback
import uuid
from datetime import UTC, datetime

from prometheus_client import CollectorRegistry, Histogram
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...labeling.serving.launch import LOOPBACK
from .options import LARGEST_BODY, LARGEST_UPLOAD, MOST_REQUESTS

log = logging.getLogger(__name__)

_OPEN = ("/health", "/health/ready")
_METHODS = ("GET", "POST", "DELETE")


class Guard:
    def __init__(self, app: ASGIApp, key: str | None, registry: CollectorRegistry) -> None:
        self._app, self._key, self._busy = app, key, 0
        self._seconds = Histogram(
            "shelfjudge_request_seconds",
            "Time to answer",
            ["method", "route", "status"],
            registry=registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers, start, status, size = Headers(scope=scope), time.perf_counter(), 500, 0
        given = headers.get("x-request-id", "")
        request_id = given if re.fullmatch(r"[\w.-]{1,64}", given, re.ASCII) else uuid.uuid4().hex
        limit = LARGEST_UPLOAD if scope["path"] == "/v1/jobs" else LARGEST_BODY

        async def limited() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > limit:
                raise _too_large(limit)
            return message

        async def stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update(
                    {"x-request-id": request_id, "x-content-type-options": "nosniff"}
                )
            await send(message)

        self._busy += 1
        try:
            if no := self._refusal(scope["path"], headers, limit):
                await JSONResponse({"detail": no.detail}, no.status_code, no.headers)(
                    scope, receive, stamped
                )
            else:
                await self._app(scope, limited, stamped)
        finally:
            self._busy -= 1
            # The route's pattern, since a path or a query string may hold users' text.
            route, seconds = (
                getattr(scope.get("route"), "path", "other"),
                time.perf_counter() - start,
            )
            method = scope["method"] if scope["method"] in _METHODS else "other"
            self._seconds.labels(method, route, status).observe(seconds)
            facts = {"id": request_id, "method": method, "route": route, "status": status}
            log.info("request", extra={"facts": facts | {"ms": round(seconds * 1000, 1)}})
        return None

    def _refusal(self, path: str, headers: Headers, limit: int) -> HTTPException | None:
        if path in _OPEN:
            return None
        host, origin = headers.get("host", ""), headers.get("origin")
        # Another site's page can send requests here, or point its own name at this address.
        if origin is not None and origin.partition("://")[2] != host:
            return HTTPException(403, "Requests from other sites are refused.")
        if not self._key and re.sub(r":\d+$", "", host).strip("[]").lower() not in LOOPBACK:
            return HTTPException(403, "Without an API key, only localhost is served.")
        if self._key and not hmac.compare_digest(_credential(headers), self._key.encode()):
            # A browser answers this by asking for the key as a password.
            return HTTPException(
                401,
                "Send the API key as a bearer token.",
                {"WWW-Authenticate": 'Basic realm="shelfjudge"'},
            )
        if int(headers.get("content-length", 0)) > limit:
            return _too_large(limit)
        if self._busy > MOST_REQUESTS:
            return HTTPException(429, "Too many requests are in progress.", {"Retry-After": "1"})
        return None


def _too_large(limit: int) -> HTTPException:
    return HTTPException(413, f"A body may have {limit >> 20:,} MiB.")


def _credential(headers: Headers) -> bytes:
    scheme, _, value = headers.get("authorization", "").partition(" ")
    try:
        return (
            base64.b64decode(value).partition(b":")[2]
            if scheme.lower() == "basic"
            else value.encode("latin-1")
        )
    except ValueError:
        return b""


class JsonLines(logging.Formatter):
    """An exception's message may quote a request, so only its type and place are kept."""

    def format(self, record: logging.LogRecord) -> str:
        line = {"time": datetime.now(UTC).isoformat(), "level": record.levelname}
        line |= {"message": record.getMessage().strip(), **getattr(record, "facts", {})}
        if record.exc_info and (kind := record.exc_info[0]):
            frames = traceback.extract_tb(record.exc_info[2])[-3:]
            line |= {
                "error": kind.__name__,
                "at": ", ".join(f"{f.name}:{f.lineno}" for f in frames),
            }
        return json.dumps(line)
