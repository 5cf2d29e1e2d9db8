"""Time work, and take its peak memory, in a process of its own."""

import os
import subprocess
import sys
import time
from multiprocessing import get_context
from pathlib import Path


def measure(folder: Path, *words: str) -> tuple[float, float]:
    """A command's seconds and gigabytes."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "shelfjudge.app", *words]
    child = subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


def run(folder: Path, *words: str) -> None:
    took, gigabytes = measure(folder, *words)
    print(f"{took:6.2f} s {gigabytes:5.2f} GB  shelfjudge {' '.join(words)}")


def apart(function: object, *arguments: object) -> None:
    """In its own process: a child's peak memory starts from its parent's."""
    process = get_context("spawn").Process(target=function, args=arguments)
    process.start()
    process.join()
