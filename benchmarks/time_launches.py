"""Time the launches of tests/data/timings/ on this machine's GPU, or count what they do.

    python benchmarks/time_launches.py time OUT.json [--only REGEX]
    python benchmarks/time_launches.py profile OUT.json [--only REGEX]     (needs Nsight Compute)
    python benchmarks/time_launches.py merge OUT.json...                   (needs no GPU)

A fault on a GPU spoils its whole process. So a worker process does the launches and keeps a
journal, and if one launch ends it, another worker goes on from the next.
"""

import argparse
import concurrent.futures
import csv
import functools
import json
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import matmul_lab as lab
import timed_launches
from matmul_lab.checking.dry_runs import launches_on
from matmul_lab.devices.dry_run import NO_MEMORY
from matmul_lab.launch import devices
from matmul_lab.launch.arrays import DeviceArray
from matmul_lab.runtime.memory import Fill
from matmul_lab.timing import clock

BATCHES, BATCH_SECONDS, LARGEST_BATCH = 5, 0.004, 40
MOST_FAILURES = 8
GRACE_SECONDS = 60  # for a worker to finish its last launch, and for the profiler to report
STALLS = ("barrier", "long_scoreboard", "short_scoreboard", "math_pipe_throttle", "mio_throttle")
METRICS = [
    "smsp__inst_executed.sum",
    *(f"sm__inst_executed_pipe_{p}.sum" for p in ("alu", "fma", "fp64", "xu", "lsu", "uniform")),
    "l1tex__data_pipe_lsu_wavefronts.sum",
    "l1tex__t_requests.sum",
    "l1tex__t_sectors.sum",
    "lts__t_sectors_srcunit_tex_op_read.sum",
    "lts__t_sectors_srcunit_tex_op_write.sum",
    "lts__t_requests_srcunit_tex.sum",
    "dram__bytes_read.sum",
    "dram__bytes_write.sum",
    "sm__cycles_elapsed.max",
    "gpu__time_duration.sum",
    *(f"smsp__average_warps_issue_stalled_{why}_per_issue_active.ratio" for why in STALLS),
]


def chosen(options):
    records = [r for r in timed_launches.records() if options.job == "time" or not r["held_out"]]
    return [r for r in records if re.search(options.only, r["id"])]


def launches_of(record):
    """What a record would launch, found with no memory and no GPU."""
    described = timed_launches.described(record)
    arrays = [DeviceArray(NO_MEMORY.allocate(s, t, Fill.ANYTHING)) for s, t, *_ in described]
    return launches_on(timed_launches.launcher_of(record), arrays)


def compile_one(arch, record):
    os.environ[devices.SETTING] = "simulator"
    for launch in launches_of(record):
        launch.program.cubin(arch)


def fill_cache(records, arch):
    """Compile on every core. A kernel that fails here fails again, and is reported, in its turn."""
    builds = {
        (r.get("file") or r["launcher"], str(r["defines"])): r
        for r in records
        if r["family"] != "numba"  # whose builds are not kept
    }
    cores, context = min(len(os.sched_getaffinity(0)), 16), multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(cores, context) as pool:
        concurrent.futures.wait([pool.submit(compile_one, arch, r) for r in builds.values()])


def timed(gpu, record, work):
    seconds, issue = clock.batch(gpu, work, 1, 1e-3)
    count = max(1, min(int(BATCH_SECONDS / seconds), LARGEST_BATCH))
    samples = [clock.batch(gpu, work, count, issue)[0] for _ in range(BATCHES)]
    median = statistics.median(samples)
    spread = (max(samples) - min(samples)) / median
    return {"seconds": float(f"{median:.4g}"), "spread": round(spread, 3)}


def profiled(gpu, record, work):
    gpu.cupy.get_default_memory_pool().free_all_blocks()  # the profiler saves all that is allocated
    names = [launch.program.name for launch in launches_of(record)]
    gpu.cupy.cuda.runtime.profilerStart()
    work()
    gpu.cupy.cuda.Device().synchronize()
    gpu.cupy.cuda.runtime.profilerStop()
    return {"kernels": names}


def read_journal(path):
    return dict(map(json.loads, path.read_text().splitlines()))


def work_through(options):
    """The worker. It notes each launch before it tries it, so that none is tried twice."""
    gpu, done = devices.gpu(), read_journal(options.journal)
    measure = timed if options.job == "time" else profiled
    with options.journal.open("a", buffering=1) as journal, lab.unchecked():
        for record in chosen(options):
            if record["id"] in done or time.time() > options.deadline:
                continue
            print(json.dumps([record["id"], {"error": "ended its process"}]), file=journal)
            try:
                launch, arrays = timed_launches.prepare(record)
                launch(*arrays)
                result = measure(gpu, record, functools.partial(launch, *arrays))
            except Exception as error:
                result = {"error": repr(error)}
            print(json.dumps([record["id"], result]), file=journal)
            arrays = None
            gpu.cupy.cuda.Device().synchronize()  # raises if the process is spoilt


def profiler(report):
    """The command that goes before a worker's. One unknown metric would lose all the others."""
    known = subprocess.run(["ncu", "--query-metrics"], capture_output=True, text=True).stdout
    metrics = [name for name in METRICS if name.split(".")[0] in known.split()] or METRICS
    return [
        *("ncu", "--csv", "--clock-control", "none", "--cache-control", "none"),
        *("--profile-from-start", "off", "--print-units", "base", "--log-file", str(report)),
        *("--metrics", ",".join(metrics)),
    ]


def add_counts(results, reports):
    """Give each profiled record a list of counts, one for each kernel that it launched."""
    kernels = {}
    for report in reports:
        lines = [line for line in report.read_text().splitlines() if line.startswith('"')]
        for row in csv.DictReader(lines):
            counts = kernels.setdefault((report, row["ID"]), {"kernel": row["Kernel Name"]})
            value = row["Metric Value"].replace(",", "")
            counts[row["Metric Name"]] = None if value == "n/a" else float(value)
    in_order = iter(kernels.values())
    for result in results.values():
        result["counts"] = [
            next((counts for counts in in_order if name in counts["kernel"]), None)
            for name in result.pop("kernels", ())
        ]


def supervise(options):
    began, gpu, records = time.time(), devices.gpu(), chosen(options)
    if not gpu:
        sys.exit("This needs a GPU.")
    fill_cache(records, gpu.spec.arch)
    print(f"Compiled after {time.time() - began:.0f} s", flush=True)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    journal, deadline = options.out.with_suffix(".journal"), time.time() + options.seconds
    journal.write_text("")
    worker = [sys.executable, __file__, options.job, str(options.out), "--only", options.only]
    worker += ["--journal", str(journal), "--deadline", str(deadline)]
    reports = []
    for attempt in range(MOST_FAILURES):
        reports.append(options.out.with_suffix(f".{attempt}.csv"))
        command = [*(profiler(reports[-1]) if options.job == "profile" else []), *worker]
        try:
            limit = deadline + GRACE_SECONDS - time.time()
            if subprocess.run(command, timeout=limit).returncode == 0 or time.time() > deadline:
                break
        except subprocess.TimeoutExpired:
            break
    results = read_journal(journal)
    if options.job == "profile":
        add_counts(results, filter(Path.exists, reports))
    options.out.write_text(json.dumps({"gpu": gpu.name, "launches": results}, indent=1))
    errors = {name: result["error"] for name, result in results.items() if "error" in result}
    for name, error in errors.items():
        print(f"{name}: {error[:300]}")
    done = len(results) - len(errors)
    print(f"{done} of {len(records)} launches on {gpu.name}, in {time.time() - began:.0f} s")
    sys.exit(done < len(records))


def merge(options):
    """Put the times into the records. The starter set keeps those that it has."""
    for path in options.files:
        stored = json.loads(path.read_text())
        model = re.search(r"\w*\d\w*", stored["gpu"])[0]
        for name in timed_launches.SETS:
            records = timed_launches.records(name)
            for record in records:
                seconds = stored["launches"].get(record["id"], {}).get("seconds")
                if seconds and not (name == "starter" and model in record["seconds"]):
                    record["seconds"][model] = seconds
            lines = ",\n".join(map(json.dumps, records))
            (timed_launches.FOLDER / f"{name}.json").write_text(f"[\n{lines}\n]\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    jobs = parser.add_subparsers(dest="job", required=True)
    for name in ("time", "profile"):
        job = jobs.add_parser(name)
        job.add_argument("out", type=Path)
        job.add_argument("--only", default="", metavar="REGEX", help="of the launches' ids")
        job.add_argument("--seconds", type=float, default=80, help="start no launch after this")
        job.add_argument("--journal", type=Path, help=argparse.SUPPRESS)
        job.add_argument("--deadline", type=float, help=argparse.SUPPRESS)
    jobs.add_parser("merge").add_argument("files", nargs="+", type=Path)
    options = parser.parse_args()
    if options.job == "merge":
        merge(options)
    elif options.journal:
        work_through(options)
    else:
        supervise(options)


if __name__ == "__main__":
    main()
