"""Run the kernels of `tests/hardware/` on this machine's GPU, and store what they give.

    python tests/capture_hardware.py [--into FOLDER] [CASE ...]

Each case has a process of its own, since a GPU that stops one kernel runs no more for that process.
"""

import argparse
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matmul_lab as lab
from hardware import cases
from hardware.catalogue import CASES
from matmul_lab.compiler import nvrtc
from matmul_lab.launch import devices

PROCESSES = 8


def capture(name, folder):
    case, version = CASES[name], ".".join(map(str, nvrtc.version()))
    rows = case.run(lab.compile(case.source))
    cases.save(case, rows, folder, gpu=devices.gpu().name, cuda=version)


def capture_apart(name, folder):
    command = [sys.executable, __file__, "--into", str(folder), name]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        print(f"{name} failed with status {done.returncode}:\n{done.stderr[-600:]}")
    return done.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--into", type=Path, default=cases.DATA)
    parser.add_argument("names", nargs="*", metavar="CASE", default=list(CASES))
    options = parser.parse_args()
    if not devices.gpu():
        sys.exit("This needs a GPU.")
    options.into.mkdir(parents=True, exist_ok=True)
    if len(options.names) == 1:
        return capture(options.names[0], options.into)
    with ThreadPoolExecutor(PROCESSES) as pool:
        passed = list(pool.map(lambda name: capture_apart(name, options.into), options.names))
    print(f"Stored {sum(passed)} of {len(passed)} cases in {options.into}.")
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
