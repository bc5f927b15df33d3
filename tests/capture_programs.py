"""Keep what `data/programs/api.cu` prints on a real GPU. It needs one, and nvcc."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

SOURCE = Path(__file__).parent / "data" / "programs" / "api.cu"


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=120).stdout


def main():
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "api")
        subprocess.run(["nvcc", "-arch=native", SOURCE, "-o", program], check=True)
        groups = re.findall(r'group == "(\w+)"', SOURCE.read_text(encoding="utf-8"))
        kept = {
            "gpu": output_of("nvidia-smi", "--query-gpu=name", "--format=csv,noheader").strip(),
            "nvcc": re.search(r"release (\S+),", output_of("nvcc", "--version"))[1],
            "groups": {group: output_of(program, group).splitlines() for group in groups},
        }
    SOURCE.with_suffix(".json").write_text(json.dumps(kept, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
