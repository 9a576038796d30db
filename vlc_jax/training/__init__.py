"""One trainer for every model: mesh, step, loop, checkpoints and evaluation."""
