"""Find and run the CUDA toolkit's programs."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from ..core.errors import KernelError, UnavailableError, install_hint
from ..core.gpu import Resources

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
    if chosen := os.environ.get(f"GEMMPROF_{program.upper()}"):
        return [found] if (found := shutil.which(chosen)) else []
    folders = [f for root in sys.path if root for p in IN_PACKAGES for f in Path(root).glob(p)]
    folders += map(Path, os.get_exec_path())
    folders += [Path(home, "bin") for k in ("CUDA_HOME", "CUDA_PATH") if (home := os.getenv(k))]
    folders += [f for pattern in INSTALLED for f in sorted(Path("/").glob(pattern), reverse=True)]
    copies = (shutil.which(program, path=folder) for folder in folders)
    return list(dict.fromkeys(copy for copy in copies if copy))


def _run(program: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    """Try each copy: one that is older than the compiler rejects its output."""
    copies = find_all(program)
    if not copies:
        raise UnavailableError(f"{program} was not found.", install_hint("cuda13"))
    failures = []
    for copy in copies:
        done = subprocess.run([copy, *arguments], capture_output=True, text=True, errors="replace")
        if done.returncode == 0:
            return done
        failures.append(done.stderr.strip()[:600])
    if "too much" in failures[0]:
        raise KernelError(failures[0], "Use smaller shared arrays, or dynamic shared memory.")
    raise UnavailableError(
        f"{program} failed: {failures[0]}", f"Take {program} from the same CUDA release as NVVM."
    )


def assemble(ptx: str, most_registers: int | None = None) -> tuple[bytes, str]:
    """The cubin and ptxas's report, for the architecture that the PTX names."""
    target = re.search(r"\.target (sm_\w+)", ptx)
    assert target
    limit = [f"--maxrregcount={most_registers}"] if most_registers else []
    with tempfile.TemporaryDirectory() as folder:
        source, cubin = Path(folder, "kernel.ptx"), Path(folder, "kernel.cubin")
        source.write_text(ptx.rstrip("\0"), "utf-8")
        options = ["-v", "-lineinfo", f"-arch={target[1]}", *limit, "-o", str(cubin)]
        report = _run("ptxas", *options, str(source)).stderr
        return cubin.read_bytes(), report


def disassemble(cubin: bytes) -> str:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "kernel.cubin")).write_bytes(cubin)
        return _run("nvdisasm", "--print-code", "--print-line-info-inline", str(path)).stdout


def read_report(report: str) -> Resources:
    """The entry function's needs. ptxas leaves out what is zero."""
    entry = report.rpartition("Compiling entry function")[2]

    def number(pattern: str) -> int:
        return int(found[1]) if (found := re.search(pattern, entry)) else 0

    return Resources(
        registers=number(r"Used (\d+) registers"),
        shared_bytes=number(r"(\d+) bytes smem"),
        local_bytes=number(r"(\d+) bytes stack frame"),
        spill_store_bytes=number(r"(\d+) bytes spill stores"),
        spill_load_bytes=number(r"(\d+) bytes spill loads"),
    )
