"""Load a rewritten copy of a compiled Numba function, callable as the original is."""

import ctypes
from typing import Any

import llvmlite.binding as llvm
from numba import _dynfunc


def inline_helpers(module: Any, machine: Any) -> None:
    """Only the counting helpers: the kernel's own code must stay as it was optimised."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(0)))


def load_copy(result: Any, text: str) -> Any:
    """`result` is Numba's compile result, and `text` its module with changes."""
    codegen, description = result.library.codegen, result.fndesc
    module = llvm.parse_assembly(text)
    module.verify()
    options: dict[str, Any] = {"opt": 1}
    codegen._customize_tm_options(options)
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(**options)

    inline_helpers(module, machine)

    # Numba fills these in after linking: environments, and the addresses of recursive callees.
    late = [
        variable.name
        for variable in module.global_variables
        if variable.name.startswith(("_ZN08NumbaEnv", ".numba.unresolved$"))
    ]
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    for name in late:
        original = codegen._engine._ee.get_global_value_address(name)
        if original and (copy := engine.get_global_value_address(name)):
            own = engine.get_function_address(name.partition("$")[2]) if "$" in name else 0
            value = own or ctypes.c_void_p.from_address(original).value
            ctypes.c_void_p.from_address(copy).value = value
    wrapper = engine.get_function_address(description.llvm_cpython_wrapper_name)
    return _dynfunc.make_function(
        description.lookup_module(),
        description.qualname,
        "",
        wrapper,
        result.environment,
        (engine,),
    )
