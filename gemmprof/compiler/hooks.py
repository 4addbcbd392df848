"""Prepare Numba in the worker: line tables, no `cache=True`, and a record of what it compiles.

NUMBA_DEBUGINFO would give line numbers too, but it also turns on bounds checks and keeps variables
alive, which changes the code under study. Bare line tables leave the machine code as it was.
"""

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numba
from numba.core import callconv, codegen, config, cpu, debuginfo, dispatcher, event, lowering

from . import code_cache

NUMBA_FOLDER = os.path.dirname(numba.__file__) + os.sep
# Neither Numba's own functions nor those of the cache model are part of a kernel.
_NO_KERNELS = (
    NUMBA_FOLDER,
    os.path.join(os.path.dirname(os.path.dirname(__file__)), "measure", ""),
)

OUT_OF_BOUNDS = "index is out of bounds"  # all that a bounds check of Numba's says

_lowering: list[Any] = []  # the place in the user's code that is being lowered
compiled: list[Any] = []  # the dispatchers compiled so far, Numba's own aside
objects: list[bytes] = []  # every object file that the JIT has loaded
compile_timer = event.TimingListener()
compilations: list[Any] = []  # a dispatcher for each time that one was compiled


class LineTables(debuginfo.DIBuilder):  # type: ignore[misc]
    """Debug information cut down to the user's files and lines.

    Numba's own functions get none, so once inlined they count toward the line that calls them.
    """

    def __init__(self, module: Any, filepath: str, cgctx: Any, directives_only: bool) -> None:
        # An array expression becomes a function that claims line 1 of the user's file.
        self.active = not filepath.startswith(_NO_KERNELS) and "_array_expr_" not in module.name
        self.current = filepath
        if self.active:
            super().__init__(module, filepath, cgctx, False)

    def initialize(self) -> None:
        self.emission_kind = "LineTablesOnly"
        super().initialize()

    def _file(self, path: str) -> Any:
        return self.module.add_debug_info("DIFile", {"directory": "", "filename": path})

    def _di_file(self) -> Any:
        return self._file(self.current)

    def _di_subroutine_type(self, *_: Any) -> Any:
        return self.module.add_debug_info(
            "DISubroutineType", {"types": self.module.add_metadata([])}
        )

    def mark_variable(self, *_: Any, **__: Any) -> None:
        pass

    def mark_subprogram(self, *args: Any, **kwargs: Any) -> None:
        if self.active:
            super().mark_subprogram(*args, **kwargs)

    def mark_location(self, builder: Any, line: int) -> None:
        if not self.active:
            return
        # Code that Numba inlined or generated can come from another file than its function.
        foreign = self.current.startswith(NUMBA_FOLDER) or self.current == "<string>"
        if foreign and builder.debug_metadata is not None:
            return
        scope = self.module.add_debug_info(
            "DILexicalBlockFile",
            {"scope": self.subprograms[-1], "file": self._file(self.current), "discriminator": 0},
        )
        builder.debug_metadata = self.module.add_debug_info(
            "DILocation", {"line": 0 if foreign else max(line, 0), "column": 1, "scope": scope}
        )

    def finalize(self) -> None:
        if self.active:
            super().finalize()


def _locate_calls(module: Any) -> None:
    """A prange body or a gufunc is inlined into a wrapper, and keeps its lines only if that has a
    place of its own."""
    tables = LineTables(module, "<wrapper>", None, False)
    tables.initialize()
    for function in (function for function in module.functions if function.blocks):
        tables.mark_subprogram(function, function.name, (), (), 0)
        place = module.add_debug_info("DILocation", {"line": 0, "scope": tables.subprograms[-1]})
        for instruction in (one for block in function.blocks for one in block.instructions):
            instruction.set_metadata("dbg", place)
    tables.finalize()


class _Recorder(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        function = started.data["dispatcher"]
        if function.py_func.__code__.co_filename.startswith(_NO_KERNELS):
            return
        compilations.append(function)
        if function not in compiled:
            compiled.append(function)
        if fastmath := os.environ.get("GEMMPROF_FASTMATH"):
            function.targetoptions["fastmath"] = fastmath == "1"

    def on_end(self, ended: Any) -> None:
        pass


def _put_off_scipy() -> None:
    """Before it first compiles, Numba imports SciPy's BLAS, only to see whether there is one.

    That takes a quarter of a second. A kernel that needs the BLAS still has it imported.
    """
    load_registries = cpu.CPUContext.load_additional_registries

    def load_without_scipy(self: Any) -> None:
        cpu.CPUContext.load_additional_registries = load_registries
        if find_spec("scipy"):
            linalg: Any = import_module("numba.np.linalg")
            ensure_blas, linalg.ensure_blas = linalg.ensure_blas, lambda: None
            arraymath: Any = import_module("numba.np.arraymath")
            linalg.ensure_blas = arraymath.ensure_blas = ensure_blas
        load_registries(self)

    cpu.CPUContext.load_additional_registries = load_without_scipy


@cache
def install() -> None:
    _put_off_scipy()
    # A cached function has no IR to read, and the cache ignores the optimiser's settings.
    dispatcher.Dispatcher.enable_caching = lambda self: None  # type: ignore[method-assign]
    event.register("numba:compile", _Recorder())
    event.register("numba:compile", compile_timer)
    event.register(code_cache.EVENT, compile_timer)

    reload_config, pool_size = config.reload_config, str(config.NUMBA_NUM_THREADS)

    def reload_with_our_pool() -> None:
        """A kernel's file may set the pool's size. Numba would raise, since the pool exists."""
        os.environ["NUMBA_NUM_THREADS"] = pool_size
        reload_config()

    config.reload_config = reload_with_our_pool
    debuginfo.DummyDIBuilder = LineTables
    lower_inst = lowering.Lower.lower_inst

    def lower_with_file(self: Any, inst: Any) -> Any:
        self.debuginfo.current = inst.loc.filename
        if not inst.loc.filename.startswith((NUMBA_FOLDER, "<string>")):
            _lowering[:] = [inst.loc]
        return lower_inst(self, inst)

    lowering.Lower.lower_inst = lower_with_file
    raising = callconv.CPUCallConv.return_user_exc

    def raise_with_line(self: Any, builder: Any, exc: Any, *args: Any, **options: Any) -> Any:
        if exc is IndexError and args == ((OUT_OF_BOUNDS,),) and _lowering:
            args = ((f"{OUT_OF_BOUNDS} at {_lowering[0].filename}:{_lowering[0].line}",),)
        return raising(self, builder, exc, *args, **options)

    callconv.CPUCallConv.return_user_exc = raise_with_line

    from numba.core.registry import cpu_target

    library = codegen.CPUCodeLibrary
    add_module = library.add_ir_module

    def add_with_lines(self: Any, module: Any) -> Any:
        if module.name == "_gufunc_wrapper":
            _locate_calls(module)
        return add_module(self, module)

    library.add_ir_module = add_with_lines

    def keep_object(module: Any, data: bytes) -> None:
        objects.append(data)
        library._object_compiled_hook(module, data)

    engine = cpu_target.target_context.codegen()._engine
    engine.set_object_cache(keep_object, library._object_getbuffer_hook)


def forget_all_but(used: list[Any]) -> None:
    """A file's other functions may have been compiled as it loaded; they are not the kernel's."""
    compiled[:] = [function for function in compiled if any(function is one for one in used)]


def compile_seconds() -> float:
    """Time spent so far in Numba's CPU compiler, and on the cache of what it compiles."""
    return float(compile_timer.duration) if compile_timer.done else 0.0
