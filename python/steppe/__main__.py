"""`python -m steppe` is the `steppe` command."""

import sys

from steppe._command import main

sys.exit(main())
