"""Join a Ray cluster, or start one that no other machine can see."""

import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from unittest.mock import patch

from ...core.errors import InputError, ServerError
from ..options import LOOPBACK

try:
    import ray
    from ray._private import node, ray_constants
except ImportError:
    raise InputError("--ray needs Ray: pip install 'ray[data]'") from None


@contextmanager
def on_loopback() -> Iterator[None]:
    """For nodes that are started or joined inside it. Without this, Ray takes 127.0.0.1 to mean
    the machine's public address, and its API server asks the clouds' metadata addresses where it
    runs even with usage statistics off. Ray Data needs no API server, but no option leaves it out.
    """
    variables = {"RAY_USAGE_STATS_ENABLED": "0", ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0"}
    with (
        patch.dict(os.environ, variables),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        patch.object(node.Node, "start_api_server"),
    ):
        yield


@contextmanager
def connected(address: str) -> Iterator[None]:
    """A program that has called `ray.init` itself keeps that connection."""
    if ray.is_initialized():
        yield
        return
    host, _, port = address.rpartition(":")
    if address not in ("local", "auto"):
        _knock(host.strip("[]"), port, address)
    here = address == "local" or host.strip("[]") in LOOPBACK
    level = os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal")  # the rest is for Ray's developers
    with (
        on_loopback() if here else nullcontext(),
        patch.dict(os.environ, RAY_BACKEND_LOG_LEVEL=level),
        redirect_stdout(sys.stderr),  # where Ray would report a lost worker, into --json
    ):
        try:
            own = {"_node_ip_address": "127.0.0.1"} if here else {}
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **own)  # pyright: ignore[reportArgumentType]
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise ServerError(
                f"Can't join Ray at {address}: {str(error).splitlines()[0]}"
            ) from None
        try:
            yield
        finally:
            ray.shutdown()


def _knock(host: str, port: str, address: str) -> None:
    """Ray itself would try a wrong address for a quarter of an hour."""
    if not host or not port.isdecimal() or int(port) > 65535:
        raise InputError(f"--ray takes local, auto or host:port, not {address!r}.")
    try:
        socket.create_connection((host, int(port)), timeout=10).close()
    except OSError as error:
        raise ServerError(f"Ray can't be reached at {address}: {error}.") from None
