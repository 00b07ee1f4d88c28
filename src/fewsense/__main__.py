"""`python -m fewsense`."""

import sys

from fewsense.cli import main

sys.exit(main())
