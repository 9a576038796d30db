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


def test_ctrl_c_during_garbage_collection_still_stops_the_command():
    result = subprocess.run(
        [sys.executable, "-c", INTERRUPTED_WHILE_COLLECTING],
        env=os.environ | {"GLIBC_TUNABLES": ""},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 130
    assert result.stderr == "vlc-jax: interrupted. Run the same command to go on.\n"
