"""Find programs, and NVIDIA's libraries."""

import os
import shutil
import sys
from functools import cache
from pathlib import Path

# Below a folder on the import path; then where NVIDIA's installers put things.
IN_PACKAGES = ("nvidia/*/bin", "triton/backends/nvidia/bin")
INSTALLED = (
    "usr/local/cuda*/bin",
    "opt/nvidia/nsight-systems*/*/bin",
    "opt/nvidia/nsight-compute/*",
    "usr/local/cuda*/nsight-compute*",
    "opt/nvidia/nsight-compute/*/host/target-linux-x64",
)


def find_all(program: str) -> list[str]:
    """Every copy, the likeliest first. GEMMPROF_NCU and the like name one outright."""
    if chosen := os.environ.get(f"GEMMPROF_{program.upper().replace('-', '_')}"):
        return [found] if (found := shutil.which(chosen)) else []
    folders = [f for root in sys.path if root for p in IN_PACKAGES for f in Path(root).glob(p)]
    folders += map(Path, os.get_exec_path())
    folders += [Path(home, "bin") for k in ("CUDA_HOME", "CUDA_PATH") if (home := os.getenv(k))]
    folders += [f for pattern in INSTALLED for f in sorted(Path("/").glob(pattern), reverse=True)]
    copies = (shutil.which(program, path=folder) for folder in folders)
    return list(dict.fromkeys(copy for copy in copies if copy))


@cache
def find_libraries(name: str, program: Path) -> list[Path]:
    """Every copy, that of the program's own toolkit first."""
    homes = [
        program.resolve().parents[1],
        *(Path(one).parents[1] for one in find_all(program.name)),
    ]
    homes += [home for root in sys.path if root for home in Path(root).glob("nvidia/*")]
    return [path for home in homes for p in ("lib*/", "lib/*/") for path in home.glob(p + name)]
