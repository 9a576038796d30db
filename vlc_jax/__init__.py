"""VLC-BERT and binary VQA in JAX. Trains and evaluates without PyTorch."""

import ctypes
import os

try:
    ctypes.CDLL("libcuda.so.1")
except OSError:
    # Without NVIDIA's driver, as on a cluster's CPU nodes, JAX's version check crashes CUPTI 13.2.
    os.environ.setdefault("JAX_SKIP_CUDA_CONSTRAINTS_CHECK", "1")
