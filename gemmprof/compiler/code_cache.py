"""Numba's disk cache with our keys and files, for the built-in kernels and the cache model."""

import contextlib
import itertools
import pickle
import secrets
from functools import cache
from typing import Any

import numba
from numba.core import bytecode, caching, config, event, serialize
from numba.core.ccallback import CFunc
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

from ..core.places import is_builtin
from . import code_files, code_keys

EVENT = "gemmprof:cache"  # lasts while a kernel's code is loaded or saved
_IR = "gemmprof_ir"  # in the metadata of a compile result that was loaded

loaded: list[Any] = []  # each compile result of a kernel that came from the cache


class _Results(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Numba drops the optimised IR, but the counts and the simulation are made from it."""

    def __init__(self) -> None:
        """Numba's would look for a folder beside the source."""

    def reduce(self, result: Any) -> tuple[Any, str]:
        return super().reduce(result), result.library.get_llvm_str()

    def rebuild(self, context: Any, payload: tuple[Any, str]) -> Any:
        reduced, ir = payload
        # Compiling would have started these, and the code links to them.
        rtsys.initialize(context)
        if "@get_num_threads(" in ir or "@get_thread_id(" in ir:
            numba.get_num_threads()
        return super().rebuild(context, reduced)._replace(metadata={_IR: ir})

    def check_cachable(self, result: Any) -> bool:
        return not (result.lifted or result.objectmode or result.library.has_dynamic_globals)


class CodeCache(caching.NullCache):  # type: ignore[misc]
    """Unlike Numba's, it loads code without the typing rules, which take half a second."""

    def __init__(self, function: Any) -> None:
        _name_symbols_apart()
        self._function, self._results = function, _Results()

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(Exception):
            if (key := self._key(signature)) and (data := code_files.read(key)):
                return self._results.rebuild(context, pickle.loads(data))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(Exception):
            if self._results.check_cachable(result) and (key := self._key(signature)):
                code_files.write(key, serialize.dumps(self._results.reduce(result)))

    def _key(self, signature: Any) -> str | None:
        is_dumping = any(on for name, on in vars(config).items() if name.startswith("DUMP_"))
        if is_dumping or code_keys.sources_have_changed():
            return None
        return code_keys.key_of(self._function, signature)


class _KernelCache(CodeCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        with event.trigger_event(EVENT):
            result = super().load_overload(signature, context)
        if result:
            loaded.append(result)
        return result

    def save_overload(self, signature: Any, result: Any) -> None:
        with event.trigger_event(EVENT):
            super().save_overload(signature, result)


@cache
def install() -> None:
    """Give the cache to each function of a built-in kernel that Python can call, as it compiles."""
    compile_for = CPUDispatcher.compile
    code_keys.sources_have_changed()  # its first look, as soon after the import as can be

    def compile_through_cache(self: Any, signature: Any) -> Any:
        is_helper = self.targetoptions.get("no_cpython_wrapper")  # its callers hold its code
        if is_builtin(self) and not is_helper and not isinstance(self._cache, CodeCache):
            self._cache = _KernelCache(self)
        return compile_for(self, signature)

    CPUDispatcher.compile = compile_through_cache


@cache
def _name_symbols_apart() -> None:
    """A symbol has a function's name and a number that each process counts from 1.

    Two closures of one function, compiled by two processes, could so get one symbol, and a process
    that loaded both would run the first for the second.
    """
    bytecode.FunctionIdentity._unique_ids = itertools.count(secrets.randbits(48))


def cached_callback(function: Any, signature: Any, **options: Any) -> Any:
    """As `numba.cfunc` makes it."""
    callback: Any = CFunc(function, (signature.args, signature.return_type), {}, options)
    callback._cache = CodeCache(function)
    callback.compile()
    return callback


def optimised_ir(result: Any) -> str:
    """Of a compile result, whether it was compiled or loaded."""
    return str((result.metadata or {}).get(_IR) or result.library.get_llvm_str())
