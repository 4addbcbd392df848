"""The vendor library, on a subject's own operands and threads."""

from dataclasses import replace

from ..core.catalogue import ALIASES
from ..core.convention import CALLING
from ..core.errors import GemmprofError
from ..core.reference import refer
from ..core.run import Baseline, Run
from ..core.settings import Case
from ..core.waiting import Waited, spoils_ratio
from ..hardware import system
from ..loading.prepare import bind, load_case
from .busy import busy_warning
from .subject import Subject
from .timing import Series


def library_beside(subject: Subject, run: Run) -> Series | None:
    """None where there is none to compare with; a warning then says why, if there should be."""
    name = subject.backend.baseline + subject.problem.operation.library_suffix
    entry = subject.case.kernel.builtin
    if not subject.backend.baseline or (entry and ALIASES.get(entry.name, entry.name) == name):
        return None
    case = Case(refer(name), subject.case.N, subject.case.settings).but(
        params={},
        tuned=False,
        threads=subject.threads,
        op=subject.problem.op,
        backend=None,
        accumulate=None,
        dtype=subject.problem.dtype,
        **dict.fromkeys(CALLING),
    )
    try:
        kernel = load_case(case)[0]
        convention = replace(kernel.usual_convention({}), layout=subject.convention.memory_layout)
        shared = None if subject.convention.result_dtype else subject.operands
        library = Subject(case, bind(kernel, case, convention), shared)
        verdict = library.first_check()
    except GemmprofError as error:
        run.warn("library", f"No comparison with {name}: {error.cause}")
        return None
    if not verdict.passed:
        run.warn("library", f"No comparison with {name}, whose result is wrong: {verdict.detail}")
        return None
    if library.on_host and (handicap := system.blas_warning()):
        run.warn("library", handicap)
    if wider := subject.convention.result_dtype:
        run.warn(
            "library", f"{name} writes C as {subject.problem.dtype}, and the kernel as {wider}."
        )
    return Series(library)


def add_baseline(run: Run, library: Series) -> None:
    assert run.time
    subject = library.subject
    name = f"{subject.kernel.name} float16" if subject.operands.weights else subject.kernel.name
    if library.failed:
        detail = subject.checked_calls.verdict.detail
        run.warn("library", f"No comparison with {name}, whose result is wrong: {detail}")
        return
    shares = library.waiting.shares(library.threaded)
    if spoils_ratio(Waited(run.cpu_wait, run.threads), Waited(shares and shares[0], run.threads)):
        if "busy" not in run.warning_kinds.values():
            run.warn("busy", busy_warning(name, shares) or "The machine is busy.")
        run.warn("busy", f"No comparison with {name}: waiting for a CPU would distort the ratio.")
        return
    median = library.timing().median_s
    gflops = subject.problem.flops / median / 1e9
    run.baseline = Baseline(name, median, gflops, median / run.time.median_s)
