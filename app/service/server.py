"""Put the service together, and run it."""

import asyncio
import json
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from fastapi.security import HTTPBearer
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from ...core.errors import InputError, ServerError, ShelfjudgeError
from ...core.options import Reading
from ...labeling.canaries import WrongWeights
from ...labeling.live import Busy
from ...labeling.options import LOOPBACK, JudgeOptions
from ...labeling.store.database import StoreError
from ...labeling.store.store import Store
from .desk import Desk
from .guard import Guard, JsonLines
from .options import Serving
from .routes import router

log = logging.getLogger(__name__)


class _Metrics(Collector):
    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    def collect(self) -> list[Any]:
        live = self._desk.live
        scored, reused, depth = (
            sum(getattr(labeler, name) for labeler in live.labelers)
            for name in ("scored", "reused", "depth")
        )
        ready = all(engine.ready for engine in live.engines)
        return [
            CounterMetricFamily("shelfjudge_pairs_scored", "Pairs scored for requests", scored),
            CounterMetricFamily("shelfjudge_pairs_reused", "Pairs that cost nothing", reused),
            GaugeMetricFamily("shelfjudge_pairs_waiting", "Pairs in the queue", depth),
            GaugeMetricFamily("shelfjudge_ready", "Whether the model is up", ready),
        ]


def create_app(desk: Desk, key: str | None) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        worker = asyncio.create_task(desk.live.work())
        desk.jobs.start()
        yield  # uvicorn comes back here once the requests that it accepted are answered
        await asyncio.to_thread(desk.jobs.stop)
        worker.cancel()
        desk.live.close()

    app = FastAPI(
        title="shelfjudge", version=version("shelfjudge"), lifespan=lifespan, redoc_url=None
    )
    app.state.desk, registry = desk, CollectorRegistry()
    registry.register(_Metrics(desk))
    ProcessCollector(registry=registry)
    # The guard checks the key; this only tells the OpenAPI schema of it.
    app.include_router(router, dependencies=[Security(HTTPBearer(auto_error=False))] if key else [])
    app.add_api_route(
        "/metrics",
        lambda: Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST),
        include_in_schema=False,
    )
    app.add_middleware(Guard, key=key, registry=registry)
    app.add_exception_handler(ShelfjudgeError, _refuse)
    app.add_exception_handler(RequestValidationError, _explain)
    return app


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, Busy):
        return JSONResponse({"detail": str(error)}, 429, {"Retry-After": "2"})
    if isinstance(error, ServerError | WrongWeights | StoreError):
        # The cause names addresses and paths, so it is for the operator.
        log.error(str(error))
        return JSONResponse(
            {"detail": "The model or the store is unavailable."}, 503, {"Retry-After": "5"}
        )
    return JSONResponse({"detail": str(error)}, 422)


async def _explain(_: Request, error: Any) -> Response:
    """FastAPI's own answer repeats the input, which may be huge or not even text."""
    faults = [{"loc": f["loc"], "msg": f["msg"], "type": f["type"]} for f in error.errors()[:10]]
    return Response(json.dumps({"detail": faults}), 422, media_type="application/json")


def serve(
    serving: Serving, judging: JudgeOptions, store: str, reading: Reading | None = None
) -> None:
    if serving.host not in LOOPBACK and not serving.api_key:
        raise InputError(f"Serving on {serving.host} needs a key. Set SHELFJUDGE_API_KEY.")
    family = socket.AF_INET6 if ":" in serving.host else socket.AF_INET
    try:
        listener = socket.create_server((serving.host, serving.port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise InputError(f"Can't listen on {serving.host}, port {serving.port}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    with listener, Store(store) as opened:
        app = create_app(Desk(serving, judging, opened, reading), serving.api_key)
        _log_as_json()
        log.info(f"Serving on http://{serving.host}:{serving.port}; see /docs and /review.")
        uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False)).run([listener])


def _log_as_json() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    # A batch job's own messages name rows and products, so only errors pass.
    for name, level in {"shelfjudge": "ERROR", "uvicorn": "WARNING", __package__: "INFO"}.items():
        logger = logging.getLogger(name)
        logger.setLevel(level)
        logger.handlers, logger.propagate = [handler], False
