"""Rewrite optimised LLVM IR to count its blocks and to trace its memory accesses.

Each block adds 1 to its counter, so exact totals follow from what the block statically holds. Each
access appends `address + (site << 48)` to a buffer, which the cache model drains when it is full.
"""

import re
from collections import Counter
from dataclasses import dataclass, field

from ..core.errors import UnavailableError
from .llvm_text import DEBUG, DEFINE, FUNCTION, LABEL, NAME, Locations, Place

SITE_SHIFT = 48
SLACK = 512  # entries that may be appended between two checks for a full buffer
UNKNOWN: Place = ("", 0)

_SKIPPED = re.compile(r"cfunc\.|_ZN7cpython|NRT_|nrt_|\.dtor")
_TYPE = r"(<\d+ x [\w ]+>|i\d+|float|double|half|ptr|[{\[].*?[}\]])"
_LOAD = re.compile(rf"load (?:atomic |volatile )*{_TYPE}, ptr (.+?)(?: \w+)?, align")
_STORE = re.compile(
    rf"store (?:atomic |volatile )*{_TYPE} .*?, ptr (%{NAME}|@{NAME}|getelementptr [^(]*\(.*\))"
    r"(?: \w+)?, align"
)
_CALL = re.compile(rf"(?:(?:tail |musttail |notail )?call|invoke) [^@]*?([%@]{NAME})\((.*)\)")
_SHAPE = re.compile(r"(?:<(\d+) x )?(half|float|double)\b")
_MASKED = re.compile(r"llvm\.masked\.(load|store|gather|scatter)\.v(\d+)(?:[fi](\d+)|p0)")
_ARITHMETIC = re.compile(r"llvm\.(fma|fmuladd|sqrt|vector\.reduce\.f(?:add|mul))\.")
_OPAQUE = re.compile(r"numba_(?:xx|ez_|raw_)|PyObject_Call|PyNumber_|(?!_Z)\w*(?:gemm|gemv|cblas_)")
_ALLOCATION = re.compile(r"NRT_MemInfo_alloc|(?:[mc]|aligned_)alloc$|posix_memalign$|_Zn[aw]m")
_ASSEMBLY = re.compile(r'(?:tail )?call [^@"]*\basm [^"]*"(.)')  # and its first letter
_UNSEEN = re.compile(r"llvm\.x86\..*(?:maskload|maskstore|gather|scatter|vfmadd|dpbf16|tdp|\.dpp)")
_ADDRESSES = ("counters", "cursor", "limit", "drain", "state")
_FIRST_IN_A_BLOCK = ("phi ", "landingpad ")
_BITS = {"half": 16, "float": 32, "double": 64, "ptr": 64}


@dataclass
class Site:
    """One load or store in the code."""

    block: int
    place: Place
    store: bool
    size: int  # bytes in each traced entry
    # Where the size is only known when it runs: the counter of its bytes, and the bytes that count
    # as one access (0: one access each time that the instruction runs).
    counter: int | None = None
    unit: int = 0


@dataclass
class Program:
    """What the counters and sites of the instrumented modules stand for."""

    counters: int = 0
    blocks: dict[int, tuple[str, str]] = field(default_factory=dict)  # function and label
    # By block and place: instructions, branches, conversions, allocations, opaque calls, and
    # floating-point operations under names such as "float32x8".
    tallies: dict[tuple[int, Place], Counter[str]] = field(default_factory=dict)
    sites: list[Site] = field(default_factory=list)
    modules: list[str] = field(default_factory=list)
    # For C: the user's files, which get the work of what is inlined into them; and its functions.
    own_files: set[str] | None = None
    defined: set[str] = field(default_factory=set)

    def new_counter(self) -> int:
        self.counters += 1
        return self.counters - 1


@dataclass(frozen=True)
class Runtime:
    """Addresses that the instrumented code uses."""

    counters: int
    cursor: int  # holds the address of the next free entry
    limit: int
    drain: int
    state: int
    by_name: bool = False  # the code has symbols for them, so that another process can use it

    @property
    def symbols(self) -> dict[str, int]:
        return {f"gemmprof.{name}": getattr(self, name) for name in _ADDRESSES}

    def pointer(self, name: str) -> str:
        if self.by_name:
            return f"@gemmprof.{name}"
        return f"inttoptr (i64 {getattr(self, name)} to ptr)"

    def helpers(self) -> str:
        cursor = self.pointer("cursor")
        declared = [f"@{name} = external global [0 x i64]" for name in self.symbols]
        return f"""
{chr(10).join(declared) if self.by_name else ""}
define internal void @gemmprof.count(i64 %index, i64 %amount) alwaysinline {{
  %slot = getelementptr i64, ptr {self.pointer("counters")}, i64 %index
  %old = load i64, ptr %slot
  %new = add i64 %old, %amount
  store i64 %new, ptr %slot
  ret void
}}
define internal void @gemmprof.advance(ptr %start, i64 %entries) alwaysinline {{
  %next = getelementptr i64, ptr %start, i64 %entries
  store ptr %next, ptr {cursor}
  %full = icmp uge ptr %next, {self.pointer("limit")}
  br i1 %full, label %drain, label %done
drain:
  call void {self.pointer("drain")}(ptr {self.pointer("state")}) cold
  br label %done
done:
  ret void
}}
define internal void @gemmprof.span(ptr %start, i64 %bytes, i64 %tag) noinline {{
entry:
  %first = ptrtoint ptr %start to i64
  %end = add i64 %first, %bytes
  br label %test
test:
  %address = phi i64 [ %first, %entry ], [ %following, %body ]
  %more = icmp ult i64 %address, %end
  br i1 %more, label %body, label %done
body:
  %at = load ptr, ptr {cursor}
  %value = add i64 %address, %tag
  store i64 %value, ptr %at
  call void @gemmprof.advance(ptr %at, i64 1)
  %last = or i64 %address, 63
  %following = add i64 %last, 1
  br label %test
done:
  ret void
}}
"""


def _size(kind: str) -> int:
    vector = re.fullmatch(r"<(\d+) x (\w+).*>", kind)
    lanes, element = (int(vector[1]), vector[2]) if vector else (1, kind)
    bits = _BITS.get(element) or (int(element[1:]) if element[1:].isdigit() else 64)
    return max(1, lanes * bits // 8)


def _operands(arguments: str) -> list[str]:
    """The last word of each argument, or its whole constant vector."""
    parts, depth, start = [], 0, 0
    for at, letter in enumerate(arguments + ","):
        depth += (letter in "(<[{") - (letter in ")>]}")
        if letter == "," and depth == 0:
            value = re.search(rf"([%@]{NAME}|splat \(.*\)|<i1 .*>|\S+)$", arguments[start:at])
            parts.append(value[1] if value else "")
            start = at + 1
    return parts


def instrument(module: str, program: Program, runtime: Runtime) -> str:
    """The module with counting and tracing added. `program` learns what they mean."""
    rewriter = _Rewriter(module, program, runtime)
    program.modules.append(module)
    return FUNCTION.sub(rewriter.function, module) + runtime.helpers()


class _Rewriter:
    def __init__(self, module: str, program: Program, runtime: Runtime) -> None:
        self.program, self.runtime, self.locations = program, runtime, Locations(module)
        self.out: list[str] = []
        self.block = self.names = self.pending = 0
        self.cursor = ""
        # Numba's own functions have no lines, so their work goes to a line that calls them.
        self.callers: dict[str, Place] = {}
        for call in re.finditer(rf"call [^@\n]*@({NAME})\(.*!dbg !(\d+)", module):
            self.callers.setdefault(call[1], self._place(call[2], UNKNOWN))

    def _place(self, location: str, otherwise: Place) -> Place:
        own = self.program.own_files
        places = (one for one in self.locations.chain(location) if own is None or one[0] in own)
        return next(places, otherwise)

    def function(self, found: re.Match[str]) -> str:
        header, *body = found[0].rstrip("\n").split("\n")
        name = DEFINE.match(header)
        if not name or _SKIPPED.match(name[1].strip('"')):
            return found[0]
        self.out, label, counted = [header], "entry", False
        place = home = self.callers.get(name[1], UNKNOWN)
        for raw in body:
            line = raw.strip()
            operation = line.partition(" = ")[2] if line.startswith("%") else line
            if raw[:1] != " " and (start := LABEL.fullmatch(line)):
                label, counted, place = start[1].strip('"'), False, home
            elif (
                raw.startswith("  ")
                and raw[2] not in " ]"
                and not operation.startswith(_FIRST_IN_A_BLOCK)
            ):
                if not counted:
                    self.block, counted = self.program.new_counter(), True
                    self.program.blocks[self.block] = (name[1].strip('"'), label)
                    self._count(self.block, "1")
                if debug := DEBUG.search(line):
                    place = self._place(debug[1], place)
                    home = place if name[1] not in self.callers else home
                self._instruction(operation, place)
            self.out.append(raw)
        return "\n".join(self.out) + "\n"

    def _instruction(self, text: str, place: Place) -> None:
        tally = self.program.tallies.setdefault((self.block, place), Counter())
        tally["instructions"] += 1
        word = text.partition(" ")[0]
        if word in ("load", "store") and (
            access := (_LOAD if word == "load" else _STORE).match(text)
        ):
            address = self._value(f"ptrtoint ptr {access[2]} to i64")
            self._trace(
                address, self._site(Site(self.block, place, word == "store", _size(access[1])))
            )
        elif word in ("fadd", "fsub", "fmul", "fdiv"):
            self._flops(tally, text, 1)
        elif word in ("fpext", "fptrunc") and (shape := _SHAPE.search(text)):
            tally["conversions"] += int(shape[1] or 1)
        elif word in ("br", "switch", "ret", "unreachable", "resume"):
            tally["branches"] += text.startswith(("br i1", "switch"))
            self._flush()
        elif assembly := _ASSEMBLY.match(text):
            if assembly[1] != '"':  # an empty one only restrains the compiler
                tally["opaque inline assembly"] += 1
        elif call := _CALL.match(text):
            self._call(call[1][1:].strip('"'), call[2], call[1][0] == "%", tally, place)

    def _call(
        self, callee: str, arguments: str, indirect: bool, tally: Counter[str], place: Place
    ) -> None:
        if arithmetic := _ARITHMETIC.match(callee):
            vector = arguments.partition(",")[2] if "reduce" in callee else arguments
            self._flops(tally, vector, 2 if arithmetic[1] in ("fma", "fmuladd") else 1)
        elif masked := _MASKED.match(callee):
            self._masked(masked[1], int(masked[2]), int(masked[3] or 64) // 8, arguments, place)
        elif callee.startswith(("llvm.memset", "llvm.memcpy", "llvm.memmove")):
            self._flush()
            target, source, length = _operands(arguments)[:3]
            if callee.endswith("i32"):
                length = self._value(f"zext i32 {length} to i64")
            for store, start in [(False, source)] * ("memset" not in callee) + [(True, target)]:
                site = Site(self.block, place, store, 1, self.program.new_counter(), unit=64)
                self._count(self.program.counters - 1, length)
                tag = self._site(site)
                self.out.append(f"  call void @gemmprof.span(ptr {start}, i64 {length}, i64 {tag})")
        elif _UNSEEN.match(callee):
            tally[f"opaque {callee.removeprefix('llvm.')}"] += 1
        elif not callee.startswith("llvm."):
            self._flush()  # the callee moves the cursor
            tally["allocations"] += bool(_ALLOCATION.match(callee))
            if indirect or (_OPAQUE.match(callee) and callee not in self.program.defined):
                tally["opaque a function pointer" if indirect else f"opaque {callee}"] += 1

    def _masked(self, kind: str, lanes: int, size: int, arguments: str, place: Place) -> None:
        """One entry for each lane, with address 0 where the lane is off."""
        store, scattered = kind in ("store", "scatter"), kind in ("gather", "scatter")
        operands = _operands(arguments)
        where, mask = operands[store], operands[-1 if store else -2]
        site = Site(self.block, place, store, size, self.program.new_counter(), size * scattered)
        tag = self._site(site)
        base = self._value(
            f"ptrtoint <{lanes} x ptr> {where} to <{lanes} x i64>"
            if scattered
            else f"ptrtoint ptr {where} to i64"
        )
        total = "0"
        for lane in range(lanes):
            on = self._value(f"extractelement <{lanes} x i1> {mask}, i32 {lane}")
            address = self._value(
                f"extractelement <{lanes} x i64> {base}, i32 {lane}"
                if scattered
                else f"add i64 {base}, {lane * size}"
            )
            self._trace(self._value(f"select i1 {on}, i64 {address}, i64 0"), tag)
            total = self._value(
                f"add i64 {total}, {self._value(f'select i1 {on}, i64 {size}, i64 0')}"
            )
        assert site.counter is not None
        self._count(site.counter, total)

    def _flops(self, tally: Counter[str], text: str, each: int) -> None:
        if shape := _SHAPE.search(text):
            lanes = int(shape[1] or 1)
            tally[f"float{_BITS[shape[2]]}x{lanes}"] += each * lanes

    def _site(self, site: Site) -> int:
        """Register a site, and return the tag to add to its addresses."""
        if len(self.program.sites) >= 1 << 15:
            raise UnavailableError("the kernel has more than 32,768 loads and stores in its code")
        self.program.sites.append(site)
        return len(self.program.sites) - 1 << SITE_SHIFT

    def _value(self, expression: str) -> str:
        self.names += 1
        self.out.append(f"  %gemmprof.{self.names} = {expression}")
        return f"%gemmprof.{self.names}"

    def _count(self, counter: int, amount: str) -> None:
        self.out.append(f"  call void @gemmprof.count(i64 {counter}, i64 {amount})")

    def _trace(self, address: str, tag: int) -> None:
        if not self.pending:
            self.cursor = self._value(f"load ptr, ptr {self.runtime.pointer('cursor')}")
        slot = self._value(f"getelementptr i64, ptr {self.cursor}, i64 {self.pending}")
        entry = self._value(f"add i64 {address}, {tag}")
        self.out.append(f"  store i64 {entry}, ptr {slot}")
        self.pending += 1
        if self.pending == SLACK:
            self._flush()

    def _flush(self) -> None:
        if self.pending:
            self.out.append(f"  call void @gemmprof.advance(ptr {self.cursor}, i64 {self.pending})")
        self.pending = 0
