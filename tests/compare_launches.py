"""Show what a change to the simulator does to the launches of some tests and lessons.

    python tests/compare_launches.py capture before.json tests/simulator notebooks/05_*.ipynb
    python tests/compare_launches.py capture after.json tests/simulator notebooks/05_*.ipynb
    python tests/compare_launches.py compare before.json after.json

A capture has each launch's bits, faults, caveats, printed text and counts, and its CPU time.
With `--compiled`, even the shortest launch runs as machine code, which must change nothing else.
"""

import argparse
import contextlib
import dataclasses
import difflib
import hashlib
import io
import json
import os
import time
from collections import defaultdict
from pathlib import Path

import nbformat
import pytest
from IPython.core.interactiveshell import InteractiveShell


class Capture:
    """A plugin for pytest. It files each launch under the test or the lesson that is running."""

    def __init__(self):
        self.launches, self.seconds, self.owner = defaultdict(list), defaultdict(float), ""

    def pytest_runtest_logstart(self, nodeid):
        self.owner = nodeid

    def around(self, run):
        def recorded(simulator, launch, *args, **options):
            record, began = {"kernel": launch.program.name}, time.process_time()
            self.launches[self.owner].append(record)
            try:
                outcome = run(simulator, launch, *args, **options)
            except Exception as error:
                record["error"] = str(error)
                raise
            finally:
                self.seconds[self.owner.partition("::")[0]] += time.process_time() - began
            record["bits"] = {
                pointer.name: hashlib.sha256(pointer.buffer.array.tobytes()).hexdigest()[:16]
                for pointer in launch.pointers()
            }
            record["faults"] = [fault.message.splitlines() for fault in outcome.faults]
            record["caveats"], record["printed"] = outcome.caveats, outcome.printed
            counts = dataclasses.asdict(dataclasses.replace(outcome.counts, by_line={}))
            record["counts"] = {name: count for name, count in counts.items() if count}
            return outcome

        return recorded

    def run_lesson(self, path):
        self.owner, shell = path.name, InteractiveShell.instance()
        shell.reset()
        cells = nbformat.read(path, as_version=4).cells
        with contextlib.chdir(path.parent), contextlib.redirect_stdout(io.StringIO()):
            for cell in cells:
                if cell.cell_type == "code":
                    shell.run_cell(cell.source).raise_error()


def capture(file, paths, is_compiled):
    os.environ |= {"MATMUL_LAB_DEVICE": "simulator", "MPLBACKEND": "agg"}
    if any(path.endswith(".ipynb") for path in paths):
        InteractiveShell.instance()  # importing the library gives its magics to a shell that exists
    from matmul_lab.devices.simulator import back_ends
    from matmul_lab.devices.simulator.device import Simulator

    if is_compiled:
        back_ends.PATIENCE = 0
    captured = Capture()
    Simulator.run = captured.around(Simulator.run)
    if tests := [path for path in paths if not path.endswith(".ipynb")]:
        pytest.main([*tests, "-q", "--tb=line", "-p", "no:xdist"], plugins=[captured])
    for path in paths:
        if path.endswith(".ipynb"):
            captured.run_lesson(Path(path).resolve())
    file.write_text(json.dumps({"launches": captured.launches, "seconds": captured.seconds}))


def compare(*files):
    """Print the differences among the tests and lessons that both have; return their number."""
    before, after = (json.loads(file.read_text()) for file in files)
    owners = sorted(before["launches"].keys() & after["launches"].keys())
    changed = [owner for owner in owners if before["launches"][owner] != after["launches"][owner]]
    for owner in changed:
        texts = (json.dumps(c["launches"][owner], indent=1).splitlines() for c in (before, after))
        print("\n".join(difflib.unified_diff(*texts, owner, owner, n=1, lineterm="")))
    for name in sorted(before["seconds"].keys() & after["seconds"].keys()):
        print(f"{before['seconds'][name]:7.2f} s {after['seconds'][name]:7.2f} s  {name}")
    launches = sum(len(after["launches"][owner]) for owner in owners)
    print(
        f"{len(changed)} of {len(owners)} tests and lessons differ; they make {launches} launches."
    )
    return len(changed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("action", choices=["capture", "compare"])
    parser.add_argument("file", type=Path)
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--compiled", action="store_true")
    given = parser.parse_args()
    if given.action == "capture":
        capture(given.file, given.paths, given.compiled)
    else:
        raise SystemExit(compare(given.file, Path(given.paths[0])) > 0)
