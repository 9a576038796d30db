"""VLC-BERT and binary VQA in JAX. Trains and evaluates without PyTorch."""

import ctypes
import os

try:
    ctypes.CDLL("libcuda.so.1")
except OSError:
    # Without NVIDIA's driver, as on a cluster's CPU nodes, JAX's version check crashes CUPTI 13.2.
    os.environ.setdefault("JAX_SKIP_CUDA_CONSTRAINTS_CHECK", "1")

# httpcore2 2.19 crashes on a timeout over 24 days, which sites with a slow mirror set for "never".
_TIMEOUT, _WEEK = "HF_HUB_ETAG_TIMEOUT", 7 * 24 * 3600
if int(os.environ.get(_TIMEOUT) or 0) > _WEEK:
    os.environ[_TIMEOUT] = str(_WEEK)
