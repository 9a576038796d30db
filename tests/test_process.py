import os
import subprocess
import sys

INTERRUPTED_WHILE_COLLECTING = """
import gc, signal, time
from vlc_jax.__main__ import start
from vlc_jax.cli import main

def interrupt(*_):
    gc.callbacks.clear()
    signal.raise_signal(signal.SIGINT)

def command():
    gc.callbacks.append(interrupt)
    gc.collect()
    time.sleep(20)

signal.signal(signal.SIGINT, signal.default_int_handler)
main.main = command
start()
"""
FROZEN = """
import atexit, gc
from vlc_jax.__main__ import start
from vlc_jax.cli import main

def command():
    import torch._dynamo  # Loads Triton, where PyTorch comes with it.
    atexit.register(print, "cleaned up")
    gc.freeze()
    return 3

main.main = command
start()
"""
READER_LEFT = """
import os, sys
from vlc_jax.cli.printing import print_scores

reader, writer = os.pipe()
os.dup2(writer, 1)
os.close(reader)
print_scores({"accuracy": 50.0, "questions": 2})
print("went on", file=sys.stderr)
"""


def run(program):
    environment = os.environ | {"GLIBC_TUNABLES": "", "PYTHONUNBUFFERED": ""}
    result = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True
    )
    return result.returncode, result.stdout, result.stderr


def test_ctrl_c_during_garbage_collection_still_stops_the_command():
    message = "vlc-jax: interrupted. Run the same command to go on.\n"
    assert run(INTERRUPTED_WHILE_COLLECTING) == (130, "", message)


def test_a_command_that_froze_its_objects_ends_quietly_and_loses_nothing():
    assert run(FROZEN) == (3, "cleaned up\n", "")


def test_a_command_goes_on_quietly_when_its_reader_has_left():
    assert run(READER_LEFT) == (0, "", "went on\n")
