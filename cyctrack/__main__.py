"""`python -m cyctrack`, which is also how `torchrun -m` starts it."""

from cyctrack.cli.main import main

main()
