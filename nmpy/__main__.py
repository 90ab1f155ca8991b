"""`python -m nmpy` is the `nmpy` command."""

import sys

from nmpy.cli import main

if __name__ == "__main__":
    sys.exit(main())
