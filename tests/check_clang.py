"""Check the course as a Mac has it: with clang, in an environment that has no NVIDIA package.

Every lesson must run to its end, every worked solution pass within its budget, and every case get
its diagnosis. The environment is made in `.venv-clang`. Any arguments go to pytest.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]
ENVIRONMENT = ROOT / ".venv-clang"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
CHECKS = [
    "tests/compiler/test_clang.py",
    "tests/simulator/test_cases.py",
    "tests/simulator/test_faults.py",
    "tests/course/test_exercises.py",
    "tests/host/test_mistakes.py",
    "notebooks",
]


def main(arguments):
    venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    pip = [PYTHON, "-m", "pip"]
    subprocess.run([*pip, "install", "-q", "-e", ".[test]"], cwd=ROOT, check=True)
    installed = subprocess.run([*pip, "freeze"], capture_output=True, text=True, check=True).stdout
    names = [line.partition("==")[0] for line in installed.lower().splitlines() if "==" in line]
    if nvidia := [name for name in names if "cuda" in name or "nvidia" in name]:
        sys.exit(f"{ENVIRONMENT} has {', '.join(nvidia)}. Delete it, and run this again.")
    # A CUDA toolkit of the machine's own is out of reach too, without NVIDIA's Python bindings.
    environment = {**os.environ, "MATMUL_LAB_DEVICE": "simulator", "MATMUL_LAB_COMPILER": ""}
    pytest = [PYTHON, "-m", "pytest", "--nbval-lax", *CHECKS, *arguments]
    return subprocess.run(pytest, cwd=ROOT, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
