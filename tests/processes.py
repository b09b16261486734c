"""The product's own command, for tests that run it as users do."""

import sys

DEPTHMARK = (sys.executable, "-m", "depthmark.tools.cli")
