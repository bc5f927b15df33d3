"""`python -m matmul_lab` is the `matmul-lab` command."""

from .cli import main

raise SystemExit(main())
