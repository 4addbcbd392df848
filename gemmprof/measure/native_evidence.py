"""What `explain` can learn of a kernel in C, C++, CUDA C++ or OpenCL C."""

import contextlib
import os
from collections import Counter

from ..core.errors import GemmprofError, UnavailableError
from ..core.evidence import Evidence, SourceLoop
from ..core.places import is_installed
from ..csyntax.values import Scope
from ..native import lines, listings
from ..native.compiled import CompiledFunction
from ..native.sources import SYSTEM, read_file
from .cpu.sampler import Sampler
from .subject import Subject


def add_sources(found: Evidence, subject: Subject) -> None:
    function = subject.kernel.function
    found.language = "C" if subject.on_host else "CUDA"
    if not hasattr(function, "code"):  # a library
        return
    code, own = function.code, function.function
    values = function.parameters.values(subject.binding.keywords, subject.problem.format.storage)
    found.home = (own.file, own.line)
    found.sources |= {file.path: file.text.split("\n") for file in code.files}
    for one in code.functions_among(code.needs_of(own)):
        found.spans.append((one.file, one.line, one.last_line))
        for loop in one.loops:
            found.loops.append(SourceLoop(one.file, *loop))
            if loop.step.isidentifier() and (step := Scope(code, values).whole(loop.step)):
                found.constants[loop.step] = step


def add_samples(found: Evidence, subject: Subject, sampler: Sampler) -> None:
    from ..compiler.addresses import mappings

    addresses = sampler.addresses
    library, mapped = subject.kernel.function.library_path(subject.binding), mappings()

    def is_own(file: str) -> bool:
        is_theirs = file.startswith(SYSTEM) or is_installed(file) or not os.path.isfile(file)
        return file in found.sources or not (found.sources or is_theirs)

    try:
        places = lines.places(library, addresses, is_own)
    except UnavailableError as error:
        found.no_samples = error.cause.rstrip(".")
        return
    elsewhere = Counter[str]()
    for address, count in addresses.items():
        if place := places.get(address):
            found.samples[place] = found.samples.get(place, 0) + count
        else:
            file = next((name for low, high, name in mapped if low <= address < high), "")
            name = "code with no line" if file == str(library.resolve()) else os.path.basename(file)
            elsewhere[name or "unnamed code"] += count
    found.elsewhere |= elsewhere
    for file, _ in found.samples:
        with contextlib.suppress(GemmprofError):
            found.sources.setdefault(file, read_file(file).text.split("\n"))


def add_remarks(found: Evidence, subject: Subject) -> None:
    """clang's, which go with the counts; and those of the timed code, if that is another's."""
    function = subject.kernel.function
    if isinstance(function, CompiledFunction) and found.run.simulation:
        values = function.values(subject.binding)
        found.remarks = listings.remarks(listings.llvm_ir(function, values))
        if listings.timed_compiler(function) != listings.clang(function):
            found.timed_remarks = listings.remarks(listings.assembly(function, values))
