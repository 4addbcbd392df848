"""What the compiler produced, stage by stage."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from .document import Document

# Each stage's file ending and what it holds, in the compilers' order.
STAGES = {
    "bytecode": (".txt", "Python bytecode"),
    "cfg": (".txt", "control flow of the bytecode"),
    "ir": (".txt", "Numba IR"),
    "ssa": (".txt", "Numba IR in SSA form"),
    "annotation": (".txt", "source with typed IR"),
    "passes": (".txt", "Numba IR after each pass"),
    "parallel": (".txt", "what became of the parallel loops"),
    "ttir": (".mlir", "Triton IR"),
    "ttgir": (".mlir", "Triton GPU IR"),
    "llvm": (".ll", "LLVM IR as it was generated"),
    "llvm-function": (".ll", "LLVM IR after the function passes"),
    "llvm-optimized": (".ll", "LLVM IR after all passes"),
    "asm": (".s", "assembly"),
    "remarks": (".txt", "why each loop was or was not vectorised"),
    "nvvm": (".ll", "NVVM IR"),
    "ptx": (".ptx", "PTX"),
    "sass": (".sass", "GPU machine code"),
    "ptxas": (".txt", "registers, shared memory and spills"),
}

BlockNotes = Mapping[int, tuple[list[int], str | None]]  # source lines and instructions


@dataclass
class Capture:
    stages: dict[str, str] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)  # with the reason
    # What Numba's text leaves out, by level: each function's name, file and blocks, in order.
    notes: dict[str, list[tuple[str, str, BlockNotes]]] = field(default_factory=dict)
    sources: dict[str, list[str]] = field(default_factory=dict)
    called: list[str] = field(default_factory=list)  # functions called from Python
    gpu: bool = False
    compilers: dict[str, str] = field(default_factory=dict)  # by stage, for a kernel in C
    needed: list[str] | None = None  # of a C file's functions, those that the kernel reaches

    def note(self, level: str, name: str, file: str, blocks: BlockNotes) -> None:
        self.notes.setdefault(level, []).append((name, file, blocks))


@dataclass
class Stage:
    stage: str
    about: str
    lines: int
    path: str | None = None
    text: str | None = None  # where it was not written to a file
    compiler: str | None = None  # of a kernel in C, C++ or CUDA C++


@dataclass
class PassChange:
    function: str
    name: str
    added: int
    removed: int
    diff: str | None


@dataclass(kw_only=True)
class Dump(Document):
    ROWS = "stages"

    kernel: str
    stages: list[Stage] = field(default_factory=list)
    passes: list[PassChange] | None = None
    diff: str | None = None
    warnings: list[str] = field(default_factory=list)
