"""Mark a class of varied submissions, kill the batch half-way, start it again, and check each mark.

python benchmarks/marking.py [STUDENTS]
"""

import csv
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from submissions import KINDS, NAME, enrol

# Of 120 students. Any other kind has three.
SHARES = {"right": 30, "registers": 18, "miscounted": 12, "untiled": 10, "unguarded": 10}
SHARES |= {"printing": 5, "grid": 6, "racy": 7, "wrong": 5, "one_thread": 2}


def run(*words: str | Path) -> None:
    subprocess.run([sys.executable, "-m", *words], check=True, capture_output=True)


def cpu_seconds(process: psutil.Process) -> float:
    """Its own, and those of the children that it has waited for."""
    return float(sum(process.cpu_times()[:4]))


def main(course: Path, students: int) -> None:
    kinds = [kind for kind in KINDS for _ in range(SHARES.get(kind, 3))]
    random.Random(0).shuffle(kinds)
    os.environ["MATMUL_LAB_CACHE"] = str(course / ".cache")  # which starts empty
    os.chdir(course)
    run("matmul_lab", "export", "class", course)
    run("nbgrader", "generate_assignment", NAME)
    due = enrol(course, [kinds[number % len(kinds)] for number in range(students)])

    command = [sys.executable, "-m", "matmul_lab", "grade", NAME]
    began, cpu = time.monotonic(), -cpu_seconds(psutil.Process())
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as first:
        for line in first.stdout:
            print(line, end="", flush=True)
            if line.startswith(f"[{students // 2}/"):
                time.sleep(2)  # so that some are half done
                cpu += sum(map(cpu_seconds, first.children(recursive=True)))
                first.kill()
    print("Killed, and started again.", flush=True)
    subprocess.run(command, check=True)
    elapsed, cpu = time.monotonic() - began, cpu + cpu_seconds(psutil.Process())

    run("nbgrader", "export")
    with open("grades.csv", encoding="utf-8") as file:
        got = {row["student_id"]: float(row["score"]) for row in csv.DictReader(file)}
    wrong = {student: got.get(student) for student in due if got.get(student) != due[student]}
    pages, load = len(list(course.glob("feedback/*/*/*.html"))), psutil.getloadavg()[1]
    print(f"{elapsed:.0f} s elapsed, {cpu:.0f} s of CPU, at a five-minute load of {load:.1f}")
    print(f"{students - len(wrong)} of {students} marks are as due, with {pages} pages of feedback")
    sys.exit(f"Not as due: {wrong}" if wrong else 0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 120)
