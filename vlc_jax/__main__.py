"""`python -m vlc_jax`, which is how `torchrun -m` starts the command."""

import sys

from vlc_jax.cli.main import main

sys.exit(main())
