"""Times the sides of a benchmark: each in its own process, taking turns."""

import contextlib
import ctypes
import gc
import importlib
import multiprocessing
import re
import resource
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

type Work = Callable[[], object]
# OpenMP threads spin for a moment after their work; let them rest before the other side starts.
PAUSE = 0.3
# An accelerator needs more work in one go than a CPU, to reach the pace of a real run.
ACCELERATOR_LAPS = 10


class Side(NamedTuple):
    """What a side's set-up returns. `work` must not return before its devices are done."""

    work: Work
    settings: str = ""
    # How many laps one call of `work` makes.
    laps: int = 1


# Given the dtype of the matrix products, sets a side up in the process that times it.
type Sides = dict[str, Callable[[str], Side]]


class Benchmark(NamedTuple):
    sides: Sides  # "ours", "tuned" and any others to show.
    # What one lap gets through.
    items: int
    unit: str


class Timing(NamedTuple):
    seconds: list[float]
    peak_bytes: int
    settings: str


def laps_on(platform: str) -> int:
    return 1 if platform == "cpu" else ACCELERATOR_LAPS


def seconds(work: Work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def fastest[T](candidates: Iterable[T], set_up: Callable[[T], Work], rounds: int = 2) -> T:
    """The candidate whose best call is quickest. One is in memory at a time."""

    def best_time(key: T) -> float:
        gc.collect()  # A compiled model refers to itself, and so outlives its turn.
        work = set_up(key)
        best = min(seconds(work) for _ in range(rounds))
        print(f"  tried {key}: {best:.3f} s", file=sys.stderr)
        return best

    return min(candidates, key=best_time)


def take_turns(
    module: str, benchmark: str, dtype: str, sides: Sequence[str], rounds: int
) -> dict[str, Timing]:
    with contextlib.ExitStack() as stack:
        pipes, settings = {}, {}
        for side in sides:
            pipes[side] = stack.enter_context(_process(module, benchmark, side, dtype))
            settings[side] = pipes[side].recv()
        times: dict[str, list[float]] = {side: [] for side in sides}
        peaks = {}
        for side in [*sides] * rounds:
            time.sleep(PAUSE)
            pipes[side].send(True)
            taken, peaks[side] = pipes[side].recv()
            times[side].append(taken)
    return {side: Timing(times[side], peaks[side], settings[side]) for side in sides}


@contextlib.contextmanager
def _process(module: str, benchmark: str, side: str, dtype: str) -> Iterator[Connection]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, module, benchmark, side, dtype))
    process.start()
    theirs.close()
    try:
        yield ours
        ours.send(False)  # Left to end by itself, it frees its semaphores.
        process.join()
    finally:
        process.kill()
        process.join()


def _serve(pipe: Connection, module: str, benchmark: str, name: str, dtype: str) -> None:
    side = importlib.import_module(module).BENCHMARKS[benchmark].sides[name](dtype)
    _forget_peak()
    side.work()
    pipe.send(side.settings)
    while pipe.recv():
        pipe.send((seconds(side.work) / side.laps, _peak_bytes()))


def _forget_peak() -> None:
    """A sweep for the best settings must not count against the side that made it."""
    gc.collect()
    if _torch_uses_gpu():
        sys.modules["torch"].cuda.empty_cache()
        sys.modules["torch"].cuda.reset_peak_memory_stats()
    with contextlib.suppress(OSError, AttributeError):  # Linux with glibc only.
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")


def _torch_uses_gpu() -> bool:
    return "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()


def _peak_bytes() -> int:
    """On the accelerator if there is one, else the process's resident memory."""
    if _torch_uses_gpu():
        return sys.modules["torch"].cuda.max_memory_allocated()
    if "jax" in sys.modules and (stats := sys.modules["jax"].local_devices()[0].memory_stats()):
        return stats["peak_bytes_in_use"]
    with contextlib.suppress(OSError):
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # macOS counts bytes.
