"""Set up Matmul Lab in a virtual environment, and start it.

python3 start.py           open your own copy of lesson 00 in JupyterLab
python3 start.py test      run every notebook and the unit tests
python3 start.py doctor    or any other `matmul-lab` command
"""

import ctypes
import hashlib
import os
import platform
import shutil
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
STAMP = ENVIRONMENT / "matmul-lab.stamp"
# An older release with a wheel is better than a newer one that pip would have to compile.
WHEELS = ["--prefer-binary", "--only-binary=numpy,numba,llvmlite,ml-dtypes"]
# A worker for each core. Each takes whole files, because a notebook's cells must run in order.
IN_PARALLEL = ["--numprocesses=logical", "--maxprocesses=8", "--dist=loadfile"]


def require_python() -> None:
    """Stop at once on a Python for which NumPy or Numba would have to be built from source."""
    is_intel_mac = sys.platform == "darwin" and platform.machine() == "x86_64"
    minors = range(11, 14 if is_intel_mac else 15)
    if sys.version_info[0] == 3 and sys.version_info[1] in minors:
        return
    others = [f"python3.{minor}" for minor in minors if shutil.which(f"python3.{minor}")]
    sys.exit(
        f"Matmul Lab needs Python 3.{minors[0]} to 3.{minors[-1]}"
        f"{' on an Intel Mac' if is_intel_mac else ''}, and this is {sys.version.split()[0]}. "
        + (f"Run: {others[-1]} start.py" if others else "Install one, and run start.py with it.")
    )


def cuda_extra() -> str:
    """The CUDA packages that fit this machine's driver, as an extra of pyproject.toml."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return "simulator"
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    if driver.cuInit(0) in (100, 34):  # no device, or only a stand-in for the driver
        return "simulator"
    if version.value < 12000:
        print(
            "This driver is older than CUDA 12. Update it to use the GPU; the simulator stands in."
        )
        os.environ.setdefault("MATMUL_LAB_DEVICE", "simulator")
        return "simulator"
    major, minor = ctypes.c_int(), ctypes.c_int()
    driver.cuDeviceGetAttribute(ctypes.byref(major), 75, 0)  # of the compute capability
    driver.cuDeviceGetAttribute(ctypes.byref(minor), 76, 0)
    if 0 < 10 * major.value + minor.value < 75:  # too old a GPU, as the library itself will say
        return "simulator"
    return "cu13" if version.value >= 13000 else "cu12"


def set_up(extra: str, exports: bool) -> None:
    """Install the course, unless this very installation is there already."""
    needs = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = [extra, str(ROOT), needs]
    before = STAMP.read_text(encoding="utf-8").split("\n") if STAMP.exists() else []
    extras = f"{extra},jupyter,model,test"
    if exports or before[3:] == ["exports"]:  # only on demand: nbgrader adds menus to JupyterLab
        stamp.append("exports")
        extras += ",class,publish"
    if before == stamp and PYTHON.exists():
        return
    print(f"Installing into {ENVIRONMENT} ({extra}). This takes a few minutes, once.", flush=True)
    try:
        # Packages for two versions of CUDA cannot share an environment, and one cannot be moved.
        stale = bool(before) and (before[:2] != stamp[:2] or not PYTHON.exists())
        venv.create(ENVIRONMENT, with_pip=True, clear=stale, symlinks=os.name != "nt")
        install = [PYTHON, "-m", "pip", "install", "-q", *WHEELS, "-e", f".[{extras}]"]
        subprocess.run(install, cwd=ROOT, check=True)
    except subprocess.CalledProcessError:
        sys.exit("The installation failed. docs/setup.md lists the usual causes.")
    STAMP.write_text("\n".join(stamp), encoding="utf-8")


def main(words: "list[str]") -> int:
    require_python()
    extra = cuda_extra()
    set_up(extra, exports=words[:1] in (["test"], ["export"]))
    module = ["matmul_lab", *words]
    if words[:1] == ["test"]:
        module = ["pytest", "--nbval", *words[1:]]
        if extra == "simulator":  # on a GPU, tests that ran together would spoil each other's times
            module[1:1] = IN_PARALLEL
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    process = subprocess.Popen([PYTHON, "-m", *module], cwd=ROOT)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is for the program that we started
    signal.signal(signal.SIGTERM, lambda *_: process.terminate())
    return process.wait()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
