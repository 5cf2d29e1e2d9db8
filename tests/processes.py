"""Servers in their own processes, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import psycopg
from models import COMMAND

_FOLDERS = [os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
PG_CTL = shutil.which("pg_ctl", path=os.pathsep.join(_FOLDERS))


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


@contextmanager
def postgres_server():
    user, port = "postgres" if os.geteuid() == 0 else None, free_port()  # it won't run as root
    address = f"postgresql://test:secret@127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def control(*words):
            command = [PG_CTL, "-D", "data", "-s", "-l", "log", *words]
            subprocess.run(command, user=user, cwd=folder, check=True)

        def new_database():
            name = f"store_{uuid.uuid4().hex}"
            with psycopg.connect(f"{address}/postgres", autocommit=True) as connection:
                connection.execute(f"CREATE DATABASE {name}")
            return f"{address}/{name}"

        control("init", "-o", "--username=test --auth=trust --encoding=UTF8 --no-locale --no-sync")
        control("start", "-o", f"-h 127.0.0.1 -p {port} -k {folder}")
        try:
            yield SimpleNamespace(control=control, new_database=new_database)
        finally:
            control("stop", "-m", "immediate")


def wait_until(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline, process.communicate()
        time.sleep(0.05)


def answers(url):
    try:
        return httpx.get(f"{url}/health").is_success
    except httpx.TransportError:
        return False
