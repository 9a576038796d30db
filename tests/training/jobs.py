"""Runs `vlc-jax` commands in real processes, which play the hosts of one job on loopback.

A process takes several commands, since starting one costs more than a tiny run does.
"""

import contextlib
import dataclasses
import faulthandler
import json
import os
import resource
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
SECONDS_A_COMMAND = 70
HUNG = "Timeout ("  # How faulthandler starts its tracebacks.


@dataclasses.dataclass
class Command:
    arguments: list
    # A host sends itself this signal on reaching the step, or just after starting to save it.
    signal: int | None = None
    step: int = 0
    saving: bool = False
    host: int = 0
    # No file can grow beyond this many bytes, as on a full disk.
    file_limit: int = resource.RLIM_INFINITY


@dataclasses.dataclass
class Outcome:
    """Of one command on one host."""

    code: int
    printed: str


@contextlib.contextmanager
def started(commands, hosts=1, devices=1):
    """Yields each host's process and the file of its output. `{host}` is its number."""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)}
    if devices > 1:  # For a tiny model, compiling is the whole cost.
        environment["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "true"
    if hosts > 1:
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        environment |= {
            "JAX_COORDINATOR_ADDRESS": address,
            "JAX_COORDINATOR_BIND_ADDRESS": address,
            "JAX_NUM_PROCESSES": str(hosts),
        }
    script = json.dumps([dataclasses.asdict(command) for command in commands], default=str)
    with contextlib.ExitStack() as stack:
        running = []
        for host in range(hosts):
            output = stack.enter_context(tempfile.NamedTemporaryFile())
            process = subprocess.Popen(
                [sys.executable, "-um", "tests.training.jobs", script.replace("{host}", str(host))],
                env=environment | ({"JAX_PROCESS_ID": str(host)} if hosts > 1 else {}),
                stdout=output,
                stderr=output,
                cwd=ROOT,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            running.append((process, output))
        yield running


def run(*commands, hosts=1, devices=1):
    """For each command, its Outcome on each host. Only the last may end in a process's death."""
    with started(commands, hosts, devices) as running:
        codes = [process.wait() for process, _ in running]
        texts = [Path(output.name).read_text() for _, output in running]
    by_host, report = [], "\n--- next host ---\n".join(texts)
    assert HUNG not in report, report
    for code, text in zip(codes, texts, strict=True):
        *ended, rest = text.split("\0")
        outcomes = [Outcome(int(one[-3:]), one[:-3]) for one in ended] + [Outcome(code, rest)]
        assert len(outcomes) >= len(commands), report
        # Leaving must go as well as the last command did.
        assert bool(code) == bool(outcomes[len(commands) - 1].code), report
        by_host.append(outcomes[: len(commands)])
    return list(zip(*by_host, strict=True))


def _carry_out(command):
    from unittest import mock

    from vlc_jax.cli.main import main
    from vlc_jax.training import startup
    from vlc_jax.training.checkpoints import Checkpoints
    from vlc_jax.training.metrics import Metrics

    def reach(step, saving):
        here = (step, saving, int(os.environ.get("JAX_PROCESS_ID", 0)))
        if command.signal and here == (command.step, command.saving, command.host):
            signal.raise_signal(command.signal)

    def add(self, line, add=Metrics.add):
        add(self, line)
        reach(line["step"], saving=False)

    def save(self, progress, save=Checkpoints.save, **trees):
        save(self, progress, **trees)
        reach(progress.step, saving=True)

    startup.HEARTBEAT_SECONDS = 6
    resource.setrlimit(resource.RLIMIT_FSIZE, (command.file_limit, resource.RLIM_INFINITY))
    distributed = ["--distributed"] * ("JAX_PROCESS_ID" in os.environ)
    with mock.patch.object(Metrics, "add", add), mock.patch.object(Checkpoints, "save", save):
        return main([*map(str, command.arguments), *distributed])


if __name__ == "__main__":
    for fields in json.loads(sys.argv[1]):
        faulthandler.dump_traceback_later(SECONDS_A_COMMAND, exit=True)
        code = _carry_out(Command(**fields))
        assert not {"torch", "preprocess"} & set(sys.modules), "A TPU VM has neither."
        print(f"{code:3}", end="\0")
    sys.exit(code)
