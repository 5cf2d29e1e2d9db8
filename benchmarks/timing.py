"""Time rivals side by side, and measure the machine's ceiling. Needs only torch."""

import platform
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch


def race(runners: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Median seconds of each runner. They take turns, so a noisy neighbour slows them alike."""
    seconds: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(rounds):
        for name, run in runners.items():
            start = time.perf_counter()
            run()
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times) for name, times in seconds.items()}


def matrix_flops(dtype: torch.dtype) -> dict[str, float]:
    """FLOP/s of a large matrix product, through each library that torch has for this device."""
    on_gpu = torch.cuda.is_available()
    size, repeats = (8192, 200) if on_gpu else (2048, 10)
    a, b = torch.randn(2, size, size, dtype=dtype, device="cuda" if on_gpu else "cpu")
    products: dict[str, Any] = {"torch": lambda: a @ b.T}
    if not on_gpu:
        packed = torch.ops.mkldnn._reorder_linear_weight(b, size)
        linear = torch.ops.mkldnn._linear_pointwise
        products["oneDNN"] = lambda: linear(a, packed, None, "none", [], "")

    def repeated(product: Callable[[], object]) -> None:
        for _ in range(repeats):
            product()

    runners = {name: lambda p=product: repeated(p) for name, product in products.items()}
    return {name: 2 * size**3 * repeats / took for name, took in race(runners, 5).items()}


def hardware() -> str:
    if torch.cuda.is_available():
        return torch.cuda.get_device_name()
    return f"{platform.machine()} CPU, {torch.get_num_threads()} threads"


def print_rates(
    title: str, count: int, seconds: dict[str, float], ours: str = "shelfjudge"
) -> None:
    print(f"\n{title}")
    for name, took in seconds.items():
        print(f"  {name:44}{count / took:10,.1f} pairs/s   ours is {took / seconds[ours]:.2f}x")
