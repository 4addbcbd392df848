"""Sample the running address by a timer's signal. Unlike perf events, containers allow that."""

import contextlib
import ctypes
import mmap
import os
import platform
import signal
import sys
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import llvmlite.binding as llvm

from ...core.errors import UnavailableError

SHORTEST_PERIOD_S = 1e-3  # an interrupt costs about 10 µs in a VM, so about 1%
KEPT = 1 << 17
CLOSE_S = 2e-4
SA_SIGINFO, SA_RESTART = 4, 0x10000000
PROGRAM_COUNTER = {"x86_64": 168, "aarch64": 440}  # its offset in Linux's ucontext_t
# Python would run a handler only after the kernel has returned, so this one is compiled.
HANDLER = """
define void @note(i32 %signal, ptr %info, ptr %context) {{
  %counter = getelementptr i8, ptr %context, i64 {offset}
  %address = load i64, ptr %counter
  %count = inttoptr i64 {memory} to ptr
  %addresses = getelementptr i64, ptr %count, i64 1
  %number = atomicrmw add ptr %count, i64 1 monotonic
  %index = urem i64 %number, {kept}
  %slot = getelementptr i64, ptr %addresses, i64 %index
  store i64 %address, ptr %slot
  ret void
}}
"""


class _Action(ctypes.Structure):
    _fields_ = (
        ("handler", ctypes.c_void_p),
        ("mask", ctypes.c_ulong * 16),
        ("flags", ctypes.c_int),
        ("restorer", ctypes.c_void_p),
    )


@cache
def _installed() -> tuple[Any, Any]:
    """The handler's code, and its count and addresses, in memory that forked processes share."""
    if sys.platform != "linux" or platform.machine() not in PROGRAM_COUNTER:
        raise UnavailableError("Only on Linux, on x86-64 or Arm, can a kernel be watched.")
    notes = (ctypes.c_uint64 * (1 + KEPT)).from_buffer(mmap.mmap(-1, 8 * (1 + KEPT)))
    offset = PROGRAM_COUNTER[platform.machine()]
    text = HANDLER.format(kept=KEPT, offset=offset, memory=ctypes.addressof(notes))
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(text), machine)
    engine.finalize_object()
    action = _Action(handler=engine.get_function_address("note"), flags=SA_SIGINFO | SA_RESTART)
    for number in (signal.SIGPROF, signal.SIGALRM):
        ctypes.CDLL(None).sigaction(number, ctypes.byref(action), None)
    return engine, notes


@cache
def follow_forks() -> None:
    """Sample every process that is forked from now on, for as long as it lives."""
    _installed()
    # By real time, since one may live for less than a tick of the scheduler.
    os.register_at_fork(
        after_in_child=partial(signal.setitimer, signal.ITIMER_REAL, CLOSE_S, CLOSE_S)
    )


@contextlib.contextmanager
def noted_addresses() -> Iterator[list[int]]:
    """The list is filled when the block ends."""
    notes, found = _installed()[1], list[int]()
    notes[0] = 0
    yield found
    found += notes[1 : 1 + notes[0]]


@contextlib.contextmanager
def profiling_timer(period_s: float = SHORTEST_PERIOD_S) -> Iterator[None]:
    """SIGPROF goes to whichever thread is running, as often as the system allows."""
    signal.setitimer(signal.ITIMER_PROF, period_s, period_s)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


@contextlib.contextmanager
def interrupted_at(closely: bool) -> Iterator[list[int]]:
    """The addresses of this process.

    The timer of CPU time sees every thread, but only at the scheduler's tick. `closely` adds one of
    real time, which is quick enough to meet the main thread in a brief call.
    """
    with noted_addresses() as found, profiling_timer():
        signal.setitimer(signal.ITIMER_REAL, CLOSE_S if closely else 0, CLOSE_S)
        try:
            yield found
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
