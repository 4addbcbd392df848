"""Build a copy of a C or C++ function from clang's IR, with counting and tracing added."""

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from ..compiler.instrument import Program, Runtime, instrument
from ..compiler.relink import inline_helpers
from ..core.errors import KernelError, UnavailableError
from .builds import link
from .compiled import CompiledFunction
from .function import open_library
from .listings import clang, llvm_ir

# The trace has one writer, so the copy must not ask OpenMP for threads.
_MORE_THREADS = re.compile(
    r"^ +(?:tail )?call void @(?:__kmpc_push|omp_set)_num_threads\(.*\n", re.M
)
_OWN_THREADS = {"pthread_create", "thrd_create", "tbb", "fork"}


def counted_copy(
    function: CompiledFunction, values: Mapping[str, Any], program: Program, runtime: Runtime
) -> CompiledFunction:
    """Raises UnavailableError, with the reason, where there can be none."""
    compiler, modules = clang(function), llvm_ir(function, values).texts(".ll")
    starts = _OWN_THREADS & function.recipe.needed
    if starts or any("_M_start_thread" in text or "@pthread_create" in text for text in modules):
        raise UnavailableError("it starts threads of its own, and the cache model follows one")
    program.own_files = set(function.recipe.sources.files)
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    machine = llvm.Target.from_default_triple().create_target_machine(
        opt=1, reloc="pic", codemodel="small"
    )
    with tempfile.TemporaryDirectory() as work:
        try:
            parsed = [llvm.parse_assembly(_with_known_features(text)) for text in modules]
            program.defined = {
                f.name for one in parsed for f in one.functions if not f.is_declaration
            }
            for number, original in enumerate(parsed):
                original.data_layout = str(machine.target_data)
                text = instrument(_MORE_THREADS.sub("", str(original)), program, runtime)
                (module := llvm.parse_assembly(text)).verify()
                inline_helpers(module, machine)
                Path(work, f"{number}.o").write_bytes(machine.emit_object(module))
            objects = [f"{number}.o" for number in range(len(modules))]
            link(compiler, [*objects, *function.recipe.linking], Path(work), function.name)
            open_library(Path(work, "kernel.so"))
        except (RuntimeError, KernelError) as error:
            cause = " ".join(str(error).split())[:200]
            raise UnavailableError(f"{compiler}'s IR could not be instrumented: {cause}") from error
        return function.in_library(Path(work, "kernel.so"))


def _with_known_features(module: str) -> str:
    """llvmlite's LLVM is not clang's, and complains of each feature that it has dropped."""
    known = llvm.get_host_cpu_features()

    def kept(found: re.Match[str]) -> str:
        features = [one for one in found[2].split(",") if one[:1] == "+" or one[1:] in known]
        return found[1] + ",".join(features)

    return re.sub(r'("target-features"=")([^"]*)', kept, module)
