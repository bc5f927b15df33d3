"""Score `lab.predict` on the timed launches, and store the scores for the lessons' scatter.

It needs no GPU, and takes a few minutes. Name sets to score only those, and store nothing: while
you work on the model, leave the held-out ones alone.
"""

import json
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import timed_launches
from matmul_lab.timing.prediction import scores

GPUS = ("H100", "H200")


def main(sets: list[str]) -> None:
    rows: dict[str, list[list[object]]] = {gpu: [] for gpu in GPUS}
    spent = []
    print("set              GPU   launches  within 25%  median error  pairs in order")
    for name in sets or timed_launches.SETS:
        for gpu in GPUS:
            seconds, records = {}, [r for r in timed_launches.records(name) if gpu in r["seconds"]]
            if not records:
                continue
            for record in records:
                start = time.process_time()
                predicted = seconds[record["id"]] = timed_launches.predicted(record, gpu).seconds
                spent += [time.process_time() - start] * (gpu == GPUS[0])
                row = [record["id"], record["family"], record["seconds"][gpu]]
                rows[gpu].append([*row, float(f"{predicted:.4g}"), record["held_out"]])
            close, median, pairs = timed_launches.accuracy(records, seconds, gpu)
            print(
                f"{name:17}{gpu:6}{len(records):8}{close:12.0%}{median:14.1%}"
                f"{sum(pairs):9} of {len(pairs)}",
                flush=True,
            )
    median, most = statistics.median(spent), max(spent)
    print(f"CPU time, with compiling: median {median:.2f} s, most {most:.1f} s")
    if not sets:
        text = json.dumps({"format": scores.FORMAT, "gpus": rows}).replace("], [", "],\n[")
        scores.FILE.write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
