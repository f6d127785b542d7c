"""`python -m coilbench` is the `coilbench` command."""

from coilbench.cli.main import main

raise SystemExit(main())
