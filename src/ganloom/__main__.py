"""`python -m ganloom`, which is also how torchrun starts it."""

import sys

from ganloom.cli import main

sys.exit(main())
