"""The `matmul-lab` command."""

import argparse
import dataclasses
import json
import os
import signal
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from . import doctor, interrupts, nvcc, programs
from .course import lessons
from .display.progress import Progress
from .display.runs import comments
from .errors import InputError, LabError, SetupError
from .files import user_path
from .host.process import Terminal
from .runtime import calibrations
from .timing import suite
from .timing.calibration.measure import calibrate

_EXPORTS = {
    "colab": "colab",
    "class": "classroom",
    "slides": "slides",
    "site": "site",
    "students": "students",
}


def _folder(options: argparse.Namespace) -> Path:
    return Path(os.path.realpath(user_path(options.folder)))  # `resolve` fails on a loop of links


def _open(options: argparse.Namespace) -> int:
    folder = _folder(options)
    for line in lessons.renumber(folder):
        print(line)
    copied = lessons.copy_to(folder)
    kept = len(lessons.find()) - len(copied)
    print(
        f"Your lessons are in {folder}: {len(copied)} copied, {kept} left as they were.", flush=True
    )
    if options.copy_only:
        return 0
    if not find_spec("jupyterlab"):
        print("To work through them, install JupyterLab: python -m pip install jupyterlab")
        return 0
    first = lessons.find()[0].name
    command = [sys.executable, "-m", "jupyterlab", f"--LabApp.default_url=/lab/tree/{first}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # as in a container
        command.append("--allow-root")
    server = subprocess.Popen([*command, f"--ServerApp.root_dir={folder}", *options.jupyter])
    signal.signal(signal.SIGTERM, lambda *_: server.terminate())
    while True:
        try:
            return server.wait()
        except KeyboardInterrupt:  # JupyterLab has seen it too, and asks whether to stop
            pass


def _doctor(options: argparse.Namespace) -> int:
    return 0 if doctor.examine() else 1


def _bench(options: argparse.Namespace) -> int:
    with Progress("Benchmarking"):
        results, (overheads, origin) = suite.run(), suite.launch_overheads()
    rows = [
        {
            "op": table.op,
            "dtype": table.timings.dtype,
            **dataclasses.asdict(row),
            "rate": row.rate,
            "unit": table.timings.unit,
            "of_cublas": table.timings.share(row),
        }
        for table in results
        for row in table.timings.rows
    ]
    if options.json:
        launches = {"origin": origin, "seconds": overheads}
        mixes = {table.op: table.summary for table in results if table.summary}
        whole = {"format": 1, "timings": rows, "launch_overhead": launches, "mixes": mixes}
        print(json.dumps(whole, indent=1))
    else:
        print(*(f"{table}\n" for table in results), sep="\n")
        print(f"Python's time for a launch on device arrays, {origin}")
        print(*(f"{name:12}{time * 1e6:5.1f} µs" for name, time in overheads.items()), sep="\n")
    return 0 if all(row["seconds"] for row in rows) else 1


def _calibrate(options: argparse.Namespace) -> int:
    calibration = calibrate(report=lambda line: print(line, flush=True))
    print(f"Stored in {calibrations.save(calibration)}")
    return 0


def _run(options: argparse.Namespace) -> int:
    terminal = Terminal(sys.stdout.buffer, sys.stderr.buffer)
    files, defines = list(map(user_path, options.files)), dict(options.defines)
    if strays := [file.name for file in files[1:] if not file.exists()]:
        raise InputError(f"There is no file {strays[0]}. A program's own arguments follow `--`.")
    seconds, profile = options.seconds, options.profile or programs.PROFILE in os.environ
    if options.built:
        result = programs.execute_built(options.files[0], options.args, seconds, terminal, profile)
    else:
        result = programs.execute(
            files, options.args, defines, options.include, seconds, None, terminal, profile
        )
    print(comments(result), file=sys.stderr)
    status = result.status if result.status >= 0 else 128 - result.status  # as a shell reports it
    return status or (1 if result.faults else 0)


def _record(options: argparse.Namespace) -> int:
    from .course.record import record

    missing = record(options.lessons, options.check)
    for what in missing:
        print(f"No recording: {what}")
    print("Run `matmul-lab record` on a GPU." if missing else "Every timing has its recording.")
    return 1 if missing else 0


def _export(options: argparse.Namespace) -> int:
    if options.repo is not None and options.form != "colab":
        raise InputError("--repo goes only with `export colab`.")
    folder = _folder(options)
    module = import_module(f".course.exports.{_EXPORTS[options.form]}", __package__)
    try:
        repo = {"repo": options.repo} if options.form == "colab" else {}
        extra = None if options.own is None else user_path(options.own)
        account = module.export(folder, extra=extra, **repo)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror or error}.") from None
    print(account or f"Exported to {folder}")
    return 0


def _grade(options: argparse.Namespace) -> int:
    if not find_spec("nbgrader"):
        raise SetupError('Grading needs nbgrader. In the checkout, run: pip install -e ".[class]"')
    from .course.marking.batch import grade

    # nbgrader looks for alembic on the PATH, and `start.py` does not activate its environment.
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    return 0 if grade(_folder(options), options.assignment, options.jobs, options.force) else 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="matmul-lab", description="A course on CUDA matrix multiplication."
    )
    commands = parser.add_subparsers(title="commands")
    opener = commands.add_parser(
        "open", help="copy the lessons and open them (the default)",
        epilog="Other options, such as --no-browser, are passed to JupyterLab.",
    )  # fmt: skip
    opener.add_argument("folder", nargs="?", default="my-lessons", metavar="DIR")
    opener.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")
    opener.set_defaults(run=_open)
    commands.add_parser("doctor", help="check the installation").set_defaults(run=_doctor)
    runner = commands.add_parser(
        "run", help="build and run a whole CUDA program",
        epilog="Whatever follows -- is passed to the program.",
    )  # fmt: skip
    runner.add_argument("files", nargs="+", metavar="FILE")
    programs.add_options(runner)
    runner.add_argument("--built", action="store_true", help=argparse.SUPPRESS)  # by our nvcc
    runner.set_defaults(run=_run)
    driver = commands.add_parser("nvcc", help="build a program from nvcc's own arguments")
    driver.set_defaults(run=lambda options: nvcc.main(options.args))
    bench = commands.add_parser("bench", help="time the course's kernels beside cuBLAS")
    bench.add_argument("--json", action="store_true", help="print JSON instead of tables")
    bench.set_defaults(run=_bench)
    calibrator = commands.add_parser("calibrate", help="measure this GPU's rates, for predictions")
    calibrator.set_defaults(run=_calibrate)
    record = commands.add_parser("record", help="run the lessons, and store outputs and timings")
    record.add_argument("lessons", nargs="*", metavar="LESSON", help="such as 04; by default, all")
    record.add_argument("--check", action="store_true", help="only list missing recordings")
    record.set_defaults(run=_record)
    export = commands.add_parser("export", help="write the course in another form")
    export.add_argument("form", choices=_EXPORTS, type=str.lower)
    export.add_argument("folder", metavar="DIR")
    export.add_argument("--repo", metavar="URL", help="for colab: install from this repository")
    export.add_argument("--with", dest="own", metavar="FOLDER", help="add your own notebooks")
    export.set_defaults(run=_export)
    grade = commands.add_parser("grade", help="mark a class's submissions, on every core")
    grade.add_argument("assignment", metavar="NAME", help="such as a3_traffic_budget")
    grade.add_argument(
        "--course", dest="folder", default=".", metavar="DIR", help="by default, here"
    )
    grade.add_argument("--jobs", type=int, metavar="N", help="how many to mark at a time")
    grade.add_argument("--force", action="store_true", help="mark again those that are marked")
    grade.set_defaults(run=_grade)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words, parser = list(sys.argv[1:] if argv is None else argv), _parser()
    if not words or (words[0].startswith("-") and words[0] not in ("-h", "--help")):
        words.insert(0, "open")
    words, args = programs.split_at_dashes(words) if words[0] == "run" else (words, [])
    words, args = (words[:1], words[1:]) if words[0] == "nvcc" else (words, args)
    options, rest = parser.parse_known_args(words)
    if rest and options.run is not _open:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    options.jupyter, options.args = rest, args
    try:
        interrupts.restore()
        status: int = options.run(options)
    except LabError as error:
        print(f"matmul-lab: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as in `matmul-lab run ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:  # such as a full disk
        name = f": {error.filename}" if error.filename else ""
        print(f"matmul-lab: {error.strerror or error}{name}.", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        print(f"matmul-lab: {str(interrupt) or 'Interrupted.'}", file=sys.stderr)
        return 128 + signal.SIGINT  # as a shell reports it
    return status
