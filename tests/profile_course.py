"""Rewrite `data/counters/course.json` from Nsight Compute. Needs a GPU and `ncu`."""

import csv
import json
import subprocess
import sys

import matmul_lab as lab
from support import DATA, course_launches, operands

METRICS = {
    count.format(way): metric.format(short)
    for way, short in (("load", "ld"), ("store", "st"))
    for count, metric in {
        "global_{}_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_{}.sum",
        "global_{}_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_{}.sum",
        "shared_{}_requests": "smsp__inst_executed_op_shared_{}.sum",
        "shared_{}_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_{}.sum",
        "shared_{}_conflicts": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_{}.sum",
    }.items()
}


def launch_all():
    for name, defines, shape in course_launches():
        lab.launcher(name, **defines)(*operands(shape))


def profile():
    launches = list(course_launches())
    names = "|".join({name.split("/")[1] for name, _, _ in launches})
    options = ["--csv", "--page=raw", "--clock-control=none", f"--kernel-name=regex:^({names})$"]
    command = ["ncu", *options, f"--metrics={','.join(METRICS.values())}", sys.executable, __file__]
    output = subprocess.check_output([*command, "launch"], text=True)
    _units, *rows = csv.DictReader(line for line in output.splitlines() if line.startswith('"'))
    records = [
        {
            "kernel": name,
            "defines": defines,
            "shape": shape,
            "counts": {
                count: int(row[metric].replace(",", "")) for count, metric in METRICS.items()
            },
        }
        for (name, defines, shape), row in zip(launches, rows, strict=True)
    ]
    lines = ",\n".join(map(json.dumps, records))
    (DATA / "counters" / "course.json").write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    launch_all() if sys.argv[1:] == ["launch"] else profile()
