"""Functions of CUDA C++ files: a host function that launches kernels, and a bare kernel."""

import ctypes
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

from ..backends import driver
from ..backends.base import Binding, Call
from ..backends.launch import hints_from, launch_shape
from ..backends.stack import FLOATS, LaunchHints
from ..core.errors import InputError
from ..core.kernel import Dims
from ..csyntax.sites import OwnLaunch, Site
from ..csyntax.threads import ThreadUse
from . import cuda_runtime
from .arguments import Memory
from .compiled import CompiledFunction
from .function import open_library
from .recipe import Recipe

_UPLOADS = {"cudaMemcpyHostToDevice", "cublasSetMatrix", "cublasSetVector", "device_vector"}
_DOWNLOADS = {"cudaMemcpyDeviceToHost", "cublasGetMatrix", "cublasGetVector", "device_vector"}


class CudaFunction(CompiledFunction):
    formats = (*FLOATS, "float16", "bfloat16")
    likeliest = ("float32", "float16")

    def __init__(self, recipe: Recipe, sites: Sequence[Site]) -> None:
        self.cc = cuda_runtime.local_cc(recipe.settings.device)
        functions = recipe.sources.code.functions_among(recipe.needed)
        self.uses_gpu = any(one.is_kernel for one in functions) or any(
            word.startswith(("cuda", "cublas", "cutlass", "thrust")) for word in recipe.needed
        )
        makes_own_transfers = _UPLOADS & recipe.needed and _DOWNLOADS & recipe.needed
        self.stack = "cupy" if self.uses_gpu and not makes_own_transfers else "c"
        super().__init__(recipe, sites)

    @property
    def stacks(self) -> tuple[str, ...]:
        """A host function may want its operands in either memory."""
        return ("cupy",) if self.function.is_kernel else ("cupy", "c")

    @property
    def narrow_sums(self) -> str | None:
        """The format of its sums, where its code declares nothing wider than its operands."""
        dtypes = {kind.dtype for kind in self.types.values() if kind.kind == "pointer"}
        values = self.parameters.values({}, self._dtype)
        if len(dtypes) == 1 and ThreadUse(self.code, self.function, values).has_narrow_sums:
            return next(iter(dtypes & {"float16", "bfloat16"}), None)
        return None

    def open(self, binding: Binding) -> ctypes.CDLL:
        if obstacle := driver.gpu_obstacle():
            raise obstacle
        ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)  # for code that calls the driver itself
        library = open_library(self.library_path(binding))
        library.gemmprof_error()  # forget one that an earlier call left
        return library

    def bind(self, binding: Binding, arrays: Sequence[Any]) -> Call:
        if not self.uses_gpu:
            return super().bind(binding, arrays)
        library, call = self.open(binding), super().bind(binding, arrays)

        def checked() -> None:
            call()
            cuda_runtime.raise_any_error(library)

        return checked


class CudaKernel(CudaFunction):
    """A `__global__` function."""

    def thread_use(self, params: Mapping[str, Any]) -> ThreadUse:
        return ThreadUse(self.code, self.function, self.parameters.values(params, self._dtype))

    def launch_hints(self, params: Mapping[str, Any]) -> LaunchHints:
        return hints_from(self.thread_use(params))

    def own_launch(self, site: int, binding: Binding) -> OwnLaunch:
        problem = binding.problem
        sizes = {"M": problem.M, "N": problem.N, "K": problem.K}
        if count := driver.multiprocessors(binding.settings.device):
            sizes["multiProcessorCount"] = count
        return self.sites[site].launch(
            self.function, binding.keywords | self.values(binding), sizes
        )

    def shape(self, binding: Binding) -> tuple[Dims, Dims, int]:
        """The grid, the block and the bytes of dynamic shared memory."""
        launch, shared = binding.convention.launch, binding.settings.dynamic_shared
        grid, block = launch_shape(binding, self.launch_hints(binding.params).block)
        if shared is None and launch and launch.site is not None:
            shared = self.own_launch(launch.site, binding).shared_bytes
        if shared is None and launch:
            shared = launch.shared_bytes
        if shared is None and self.thread_use(binding.params).has_dynamic_shared_memory:
            raise InputError(
                f"{self.name} has dynamic shared memory, and nothing says how much.",
                "Give --dynamic-shared BYTES, or name the host function that launches it.",
            )
        return grid, block, shared or 0

    def device_arguments(self, binding: Binding, arrays: Sequence[Any]) -> list[Any]:
        memory = Memory(lambda array: import_module("cupy").asarray(array.view("u1")))
        arguments = self.arguments_for(binding, arrays, memory)
        arguments[0].memory = memory
        return arguments

    def bind(self, binding: Binding, arrays: Sequence[Any]) -> Call:
        arguments = self.device_arguments(binding, arrays)
        return cuda_runtime.launcher(self.open(binding), arguments, *self.shape(binding))
