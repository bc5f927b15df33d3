"""`python -m matmul_lab.emulation SCRIPT [ARGS]` runs a script after `lab.emulate()`."""

import os
import runpy
import sys

from . import emulate

if len(sys.argv) < 2 or not os.path.isfile(script := sys.argv[1]):
    sys.exit(f"There is no script {sys.argv[1]}." if sys.argv[1:] else __doc__)
emulate()
sys.argv, sys.path[0] = sys.argv[1:], os.path.dirname(os.path.abspath(script))
runpy.run_path(script, run_name="__main__")
