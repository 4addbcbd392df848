"""Load a rewritten copy of a compiled Numba function, callable as the original is."""

import ctypes
from collections.abc import Mapping
from typing import Any

import llvmlite.binding as llvm
from numba import _dynfunc

from ..core.storage import digest
from . import code_files, code_keys

_UNRESOLVED = ".numba.unresolved$"


def inline_helpers(module: Any, machine: Any) -> None:
    """Only the counting helpers: the kernel's own code must stay as it was optimised."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(0)))


def load_copy(result: Any, text: str, symbols: Mapping[str, int], is_kept: bool) -> Any:
    """`result` is Numba's compile result, and `text` its module with changes, which use `symbols`.

    With `is_kept`, the machine code comes from the cache or goes there.
    """
    codegen, description = result.library.codegen, result.fndesc
    module = llvm.parse_assembly(text)
    module.verify()
    options: dict[str, Any] = {"opt": 1}
    codegen._customize_tm_options(options)
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(**options)

    key = digest([code_keys.sources(), code_keys.compiler(), text]) if is_kept else None
    if not (kept := code_files.read(key) if key else None):
        inline_helpers(module, machine)

    # Numba fills these in after linking: the addresses of recursive callees, and environments.
    variables = list(module.global_variables)
    callees = {v.name.partition("$")[2]: v for v in variables if v.name.startswith(_UNRESOLVED)}
    if callees.keys() - {one.name for one in module.functions if not one.is_declaration}:
        raise RuntimeError("it recurses into a version of itself for other types")
    slots = {name: ctypes.c_void_p() for name in callees}
    environments = [one.name for one in variables if one.name.startswith("_ZN08NumbaEnv")]
    engine = llvm.create_mcjit_compiler(module, machine)
    if key:
        engine.set_object_cache(lambda _, code: code_files.write(key, code), lambda _: kept)
    for variable in variables:
        if variable.name in symbols:
            engine.add_global_mapping(variable, symbols[variable.name])
    for name, slot in slots.items():
        engine.add_global_mapping(callees[name], ctypes.addressof(slot))
    engine.finalize_object()
    for name, slot in slots.items():
        slot.value = engine.get_function_address(name)
    for name in environments:
        original = codegen._engine._ee.get_global_value_address(name)
        if original and (copy := engine.get_global_value_address(name)):
            ctypes.c_void_p.from_address(copy).value = ctypes.c_void_p.from_address(original).value
    wrapper = engine.get_function_address(description.llvm_cpython_wrapper_name)
    return _dynfunc.make_function(
        description.lookup_module(),
        description.qualname,
        "",
        wrapper,
        result.environment,
        (engine, slots),
    )
