"""Servers in their own processes, on loopback."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager

import httpx
from models import COMMAND


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


@contextmanager
def running(words, folder, variables=None, last_words=()):
    """Gives the server's URL and process. What it prints goes to `log` in its folder."""
    port, log = free_port(), folder / "log"
    command = [*COMMAND, *map(str, words), "--port", port, *last_words]
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 240
    with (
        log.open("a") as output,
        subprocess.Popen(
            command, env=os.environ | (variables or {}), cwd=folder, stdout=output, stderr=output
        ) as server,
    ):
        try:
            while not answers(url):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield url, server
        finally:
            server.terminate()


def answers(url):
    try:
        return httpx.get(f"{url}/health").is_success
    except httpx.TransportError:
        return False
