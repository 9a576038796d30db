"""`make compare`: checks parity with PyTorch, then compares speed and peak memory."""

import argparse
import importlib
import importlib.metadata
import multiprocessing
import os
import platform
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from baselines.timing import Timing, take_turns
from vlc_jax.allocator import restart_with_tuned_allocator
from vlc_jax.files import read_json, write_json
from vlc_jax.terminal import show

MODULES = {
    "train-step": "vlc_bert",
    "train-step-36": "vlc_bert",
    "train-step-512": "vlc_bert",
    "evaluate": "vlc_bert",
    "binary-train": "binary",
    "vit": "vit",
    "comet": "comet",
}
# Benchmarks and sides that are left out elsewhere.
FOR_GPUS = {"train-step-512", "tuned-without-graphs"}
OTHER_ROUNDS = 2


def compare(
    name: str, dtype: str, rounds: int, with_others: bool, skipped: set[str]
) -> dict[str, Any]:
    module = f"baselines.benchmarks.{MODULES[name]}"
    benchmark = importlib.import_module(module).BENCHMARKS[name]
    timings = take_turns(module, name, dtype, ["ours", "tuned"], rounds)
    # One at a time: all sides together would not fit in memory.
    for other in [
        side for side in benchmark.sides if with_others and side not in {*timings, *skipped}
    ]:
        timings |= take_turns(module, name, dtype, [other], OTHER_ROUNDS)

    def figures(timing: Timing) -> dict[str, Any]:
        each = [taken / benchmark.items for taken in timing.seconds]
        return {
            "seconds": median(each),
            "fastest": min(each),
            "slowest": max(each),
            "per_second": 1 / median(each),
            "peak_gb": timing.peak_bytes / 1e9,
            "settings": timing.settings,
        }

    sides = {side: figures(timing) for side, timing in timings.items()}
    ratio = sides["tuned"]["seconds"] / sides["ours"]["seconds"]
    return {"ratio": ratio, "unit": benchmark.unit, "dtype": dtype, "sides": sides}


def machine() -> dict[str, Any]:
    import jax

    from baselines.learner import DEVICE
    from vlc_jax.models.hardware import cpu_info, resolve_dtype

    names = re.findall(r"model name\s*: (.*)", cpu_info())
    return {
        "platform": jax.default_backend(),
        "device": jax.devices()[0].device_kind,
        "devices": jax.device_count(),
        "pytorch_device": DEVICE.type,
        "default_dtype": resolve_dtype("auto"),
        "processor": f"{os.cpu_count()} x {names[0] if names else platform.processor()}",
        "python": platform.python_version(),
        **{
            name: importlib.metadata.version(name)
            for name in ("jax", "flax", "torch", "transformers")
        },
    }


def hardware_of(here: dict[str, Any]) -> str:
    """Says what the ratios were measured on, and refuses a GPU that only one side would use."""
    if (here["platform"] == "gpu") != (here["pytorch_device"] == "cuda"):
        sys.exit(
            f"JAX would run on {here['platform']} and PyTorch on {here['pytorch_device']}. "
            "Install both for CUDA, or set JAX_PLATFORMS=cpu and CUDA_VISIBLE_DEVICES=-1."
        )
    if here["platform"] == "tpu":
        return f"{here['devices']} x {here['device']}, against PyTorch on the host's CPU"
    return here["device"]


def print_result(name: str, result: dict[str, Any], hardware: str) -> None:
    where = f"in {result['dtype']} on {hardware}"
    show(f"\n{name}: {result['ratio']:.2f}x tuned PyTorch, {where}")
    show(f"  {'':<20}{'s / ' + result['unit']:>14}{'range':>22}{'a second':>10}{'peak GB':>9}")
    for side, one in result["sides"].items():
        spread = f"{one['fastest']:.4g} to {one['slowest']:.4g}"
        show(
            f"  {side:<20}{one['seconds']:>14.4g}{spread:>22}{one['per_second']:>10.4g}"
            f"{one['peak_gb']:>9.1f}  {one['settings']}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of: parity, {', '.join(MODULES)}")
    parser.add_argument("--out", type=Path, default=Path("work/compare.json"))
    parser.add_argument("--dtype", choices=["bfloat16", "float32"], help="default: as in training")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tuned-only", action="store_true", help="skip the other PyTorch columns")
    arguments = parser.parse_args()
    names = arguments.names or ["parity", *MODULES]
    if unknown := set(names) - {"parity", *MODULES}:
        parser.error(f"unknown: {', '.join(unknown)}")
    # Both sides are on the GPU at once, and JAX would otherwise take most of it.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # The baselines use one GPU, where ours would spread over all.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.getenv("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")

    # Asked in another process, so that this one holds no accelerator.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        here = pool.submit(machine).result()
    hardware = hardware_of(here)
    if "parity" in names and subprocess.run([sys.executable, "-m", "baselines.parity"]).returncode:
        sys.exit("The two sides compute different things, so their speeds are not compared.")
    dtype = arguments.dtype or here["default_dtype"]
    results = read_json(arguments.out, dict) if arguments.out.exists() else {}
    skipped = set() if here["platform"] == "gpu" else FOR_GPUS - {*arguments.names}
    for name in (name for name in names if name in MODULES.keys() - skipped):
        print(f"\nTiming {name}", file=sys.stderr)
        results[name] = compare(name, dtype, arguments.rounds, not arguments.tuned_only, skipped)
        results[name]["machine"] = here
        print_result(name, results[name], hardware)
        write_json(arguments.out, results, indent=2)


if __name__ == "__main__":
    restart_with_tuned_allocator()  # Both sides inherit it.
    main()
