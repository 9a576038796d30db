import os
import subprocess
import sys

CONNECT = """
import socket, vlc_jax, httpcore2
from huggingface_hub.constants import HF_HUB_ETAG_TIMEOUT

with socket.create_server(("127.0.0.1", 0)) as server:
    httpcore2.SyncBackend().connect_tcp(*server.getsockname(), HF_HUB_ETAG_TIMEOUT)
"""


def test_a_timeout_of_years_does_not_break_connecting():
    environment = os.environ | {"HF_HUB_ETAG_TIMEOUT": "1500000000"}
    result = subprocess.run([sys.executable, "-c", CONNECT], env=environment, capture_output=True)
    assert result.returncode == 0, result.stderr
