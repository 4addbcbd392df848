"""What a column's title says: its role, or the time or speed that it holds and in which unit."""

import math
import re
import unicodedata
from typing import NamedTuple

from ..core.rows import LEADING
from .table import key

SIZES = ("M", "N", "K")
_NAMES = {
    "kernel": "kernel benchmarkname benchmark kernelname implementation variant name impl method "
    "algorithm algo provider function func version library lib program approach strategy "
    "framework testname test label kerneln kernelsize gemmkernel matmulkernel",
    "N": "n sizen nsize dimn ndim ncols cols columns size matrixsize matsize sizenxn matrixsizen "
    "matrixsizenxn dim dimension matrixdim matrixdimension problemsize colsb bcols",
    "M": "m sizem msize dimm mdim nrows rows rowsa arows",
    "K": "k sizek ksize dimk kdim colsa acols rowsb brows",
    "shape": "shape mnk mxnxk shapemnk shapemxnxk dims dimensions matrixshape problemshape",
    "batch": "batch batchsize batchcount batches nbatch numbatches",
    "dtype": "dtype datatype precision prec elementtype inputdtype indtype",
    "op": "op operation",
    "unit": "unit units timeunit timeunits",
    "threads": "threads numthreads nthreads threadcount numbanumthreads numberofthreads "
    "ompnumthreads ompthreads",
    "vectorize": "vectorize vectorizeenabled vectorise vectorized vectorization",
    "reps": "reps repetitions iterations repeats iters niter niters numiters numiterations "
    "numruns nruns calls ncalls numcalls loops",
}
# The other columns of gemmprof's own tables.
_OWN = (
    *("backend", "status", "verified", "error", "host", "gpu", "clock", "statistic", "peak_share"),
    *("min_s", "ci95_low_s", "ci95_high_s", "baseline_ratio", "cpu_wait", "git_commit"),
    "git_dirty",
)
OWN_TITLES = (*LEADING, *_OWN, "median_s", "gflops", "reps")
# The keys of the titles that people give each role, from the likeliest down.
ROLES = {role: names.split() for role, names in _NAMES.items()}
ROLES |= {name: [key(name)] for name in _OWN}
ROLES["gpu"] += ["gpuname", "device", "devicename"]
ROLE_OF = {name: role for role, names in ROLES.items() for name in names}
_ORDER = re.compile(r"(?<![a-z])[mnk](?:[ x\u00d7*,_/-]{0,3}[mnk]){1,2}(?![a-z])")


def size_order(title: str) -> str:
    """MKN for a title such as `shape (MxKxN)`; empty if it gives no order."""
    found = _ORDER.search(title[:200].lower())
    order = re.sub("[^MNK]", "", found[0].upper()) if found else ""
    return order if len(set(order)) == len(order) else ""


def role_of(title: str) -> str | None:
    if role := ROLE_OF.get(key(title)):
        return role
    if not (order := size_order(title)):
        return None
    rest = key(_ORDER.sub("", title.lower()))
    is_bare = rest in ("", "problem", "matrix", "gemm") and (len(order) == 3 or len(title) > 2)
    return "shape" if is_bare or ROLE_OF.get(rest) in ("N", "shape") else None


class Unit(NamedTuple):
    kind: str  # time, speed or bandwidth
    scale: float  # to seconds, or to operations a second
    name: str


SECONDS = Unit("time", 1.0, "s")
TIME_UNITS = (SECONDS, Unit("time", 1e-3, "ms"), Unit("time", 1e-6, "µs"), Unit("time", 1e-9, "ns"))
_TIME_WORDS = (
    "s sec secs second seconds",
    "ms msec msecs milli millis millisec millisecond milliseconds miliseconds",
    "us usec usecs micro micros microsec microsecond microseconds",
    "ns nsec nsecs nano nanos nanosec nanosecond nanoseconds",
)
_TIME_UNIT_OF = {
    word: unit for unit, text in zip(TIME_UNITS, _TIME_WORDS, strict=True) for word in text.split()
}
MINUTES = Unit("time", 60.0, "minutes")
_TIME_UNIT_OF |= dict.fromkeys(("minutes", "mins"), MINUTES)
_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻\u2212", "0123456789--")
_POWER_AND_UNIT = re.compile(
    r"[(\[] ?[x\u00d7*]? ?(?:10 ?(?:\^|\*\*|(?=[⁻¹²³⁶⁹]))|1e)"
    r" ?\{?([-+\u2212⁻]?[0-9⁰¹²³⁴-⁹]{1,2})\}?"
    r" ?([^\W\d][^()\[\]]*)[)\]]",
    re.IGNORECASE,
)
_FACTOR = re.compile(r"(?<![^\W_])(?:[x\u00d7] ?10+|10(?:\^|\*\*|[⁻³⁶⁹])|1e[-+]?\d)|[*/] ?10+\b")
_FREE_NUMBER = re.compile(r"(?<![\w=.])(?<!= )\d")
_OTHER_UNITS = {"cycles", "ticks", "clocks", "hours", "ps"}
_SPREAD_OR_RATIO = re.compile(
    r" ?(?:±|\+/?-) ?[\d.,]+(?:e-?\d+)?(?: ?%)?| ?\([\d.,]+ ?[x\u00d7%]\)$", re.IGNORECASE
)
_WITH_UNIT = re.compile(r"(.{0,60}\d)\s*([^\W\d][\w/ ]{0,20}?)(?: ?\(\d[\d.,]*\))?")
_PER_SECOND = r"(?:[ _]?(?:/|per)[ _]?s(?:ec(?:ond)?)?|_s(?:ec)?)"
_SPEED = re.compile(
    rf"(?<![a-z])(?:([kmgtp]?)flop(?:s?{_PER_SECOND}|p?s)|([gt])op(?:s?{_PER_SECOND}|s))(?![a-z])"
)
_BANDWIDTH = re.compile(rf"(?<![a-z])[kmgt]i?b(?:ytes)?(?:{_PER_SECOND}|p?s)(?![a-z])")
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15}

_TIMES = {"time", "times", "duration", "latency", "runtime", "elapsed", "walltime", "wall"}
_SPEEDS = {"speed", "throughput", "perf", "performance"}
_FILLERS = {"exec", "execution", "run", "taken", "real", "kernel", "in", "t", "value"}
_FILLERS |= {"per", "call", "iter", "iteration", "measured", "achieved", "compute", "result"}
STATISTICS = {
    **dict.fromkeys(("median", "med", "p50"), "median"),
    **dict.fromkeys(("avg", "average", "mean"), "mean"),
    **dict.fromkeys(("min", "minimum", "best"), "min"),
    "total": "total",
}
# Times and speeds of something other than the kernel's typical call.
_SIDE_FIGURE = re.compile(
    r"std\w*|sd|dev|var|variance|err|error|ci\d*|iqr|cv|max|maximum|worst|p\d\d+|q\d+|low|high|"
    r"copy|memcpy|transfer|h2d|d2h|htod|dtoh|to|compile|compilation|build|setup|init|alloc\w*|"
    r"warmup|up|overhead|start|end|stamp|date|peak|theoretical|limit|budget|verif\w*|pct|percent"
)
_RUN_TOGETHER = re.compile(
    r"(avg|average|mean|median|elapsed|exec|run)?(time|duration|latency)?"
    r"(s|secs?|seconds|ms|msec|us|ns)?"
)


def words(title: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", unicodedata.normalize("NFC", title[:200]))
    return re.findall(r"[^\W_]+", spaced.lower().replace("µ", "u").replace("μ", "u"))


def _rate_in(text: str) -> tuple[Unit, str] | None:
    """The unit of speed or bandwidth that the text names, and the rest of the text."""
    text = text[:200]
    if found := _SPEED.search(text.lower()):
        prefix = found[1] or found[2] or ""
        unit = Unit("speed", _PREFIXES[prefix], f"{prefix.upper()}FLOP/s")
    elif found := _BANDWIDTH.search(text.lower()):
        unit = Unit("bandwidth", 1.0, text[found.start() : found.end()])
    else:
        return None
    return unit, f"{text[: found.start()]} {text[found.end() :]}"


def unit_named(text: str) -> Unit | None:
    if (rate := _rate_in(text)) and not words(rate[1]):
        return rate[0]
    return MINUTES if key(text) == "min" else _TIME_UNIT_OF.get(key(text))


def split_figure(cell: str) -> tuple[str, Unit | None]:
    """The number and the unit of a cell such as `12.3 ms`, `12.3 ± 0.4 ms` or `3.1 (4.0x)`."""
    if len(cell) > 100:
        return cell, None
    before, *after = _SPREAD_OR_RATIO.split(cell)
    for text in (before, before + "".join(after)):
        if (found := _WITH_UNIT.fullmatch(text)) and (unit := unit_named(found[2])):
            return found[1], unit
    return cell if any(after) else before, None


class Figure(NamedTuple):
    """A column of times or speeds."""

    kind: str
    unit: Unit | None
    statistic: str | None  # "side" for a spread, or the time of something else
    label: str  # whose it is, as in `cublas_ms`
    unclear: str = ""  # what stands where a unit would, and is none that is known


def figure_of(title: str) -> Figure | None:
    """None unless the title speaks of a time or a speed."""
    title, factor = title[:200], 1.0
    if (power := _POWER_AND_UNIT.search(title)) and unit_named(power[2]):
        factor = 10.0 ** int(power[1].translate(_SUPERSCRIPTS))
        title = title.replace(power[0], f"({power[2]})")
    if not (figure := _figure_in_words(title)):
        return None
    if unclear := _unclear_unit(title, figure.unit):
        return figure._replace(unit=None, unclear=unclear)
    return figure._replace(unit=_scaled(figure.unit, factor)) if figure.unit else figure


def _scaled(unit: Unit, factor: float) -> Unit:
    if factor == 1:
        return unit
    scale = unit.scale * factor
    same = (one for one in TIME_UNITS if one.kind == unit.kind and math.isclose(one.scale, scale))
    return next(same, Unit(unit.kind, scale, f"{factor:g} {unit.name}"))


def _unclear_unit(title: str, unit: Unit | None) -> str:
    """`min` may be minutes or the least time, and `x1000` may multiply or divide."""
    harmless = _FILLERS | STATISTICS.keys() - {"min"}
    for inside in _BRACKETS.findall(title):
        if not unit and not harmless.issuperset(words(inside)):
            return str(inside)
        if _FREE_NUMBER.search(inside) and _figure_in_words(inside):
            return str(inside)
    if factor := _FACTOR.search(title):
        return factor[0]
    return "" if unit else next((word for word in words(title) if word in _OTHER_UNITS), "")


def _figure_in_words(title: str) -> Figure | None:
    unit, rest = _rate_in(title) or (None, title)
    found = words(re.sub(r"(?i)wall[ _-]?clock", "walltime", rest))
    together = _RUN_TOGETHER.fullmatch(key(rest))
    if together and (together[2] or together[1] in STATISTICS):
        found = [word for word in together.groups() if word]
    if not unit and (said := [word for word in found if word in _TIME_UNIT_OF]):
        is_clear = title != "S" and (said[-1] != "s" or found[-1] == "s") and "/s" not in title
        if is_clear and not re.search(r"(?i)per[ _]?s(ec(ond)?)?\b", title):
            unit = _TIME_UNIT_OF[said[-1]]
            found.remove(said[-1])
    is_time = bool(_TIMES.intersection(found)) or found in (["median"], ["mean"])
    if not (unit or is_time or (found and _SPEEDS.issuperset(found))):
        return None
    named = [STATISTICS[word] for word in found if word in STATISTICS]
    statistic = min(named, key=lambda one: one == "total", default=None)
    plain = _TIMES | _SPEEDS | _FILLERS | STATISTICS.keys()
    label = [word for word in found if word not in plain]
    # In `Compile-Time Tiled` those two words describe the kernel.
    subject = label[1:] if re.match(r"(?i)compile-time [a-z]", title) else label
    if "%" in title or any(map(_SIDE_FIGURE.fullmatch, subject)):
        statistic = "side"
    kind = unit.kind if unit else "time" if is_time else "speed"
    return Figure(kind, unit, statistic, _as_written(label, title))


def _as_written(label: list[str], title: str) -> str:
    """The part of the title from the label's first word to its last."""
    found = re.search(".*?".join(map(re.escape, label[:1] + label[1:][-1:])), title[:200], re.I)
    text = found[0] if found else " ".join(label)
    return text + ")" * (text.count("(") - text.count(")"))


_OUTCOME_WORDS = re.compile(
    r"std\w*|sd|variance|cv|iqr|\w*err|errors?|diff|residual|speedup|efficiency|pct|percent\w*|"
    r"checksum|bandwidth|bw|throughput|intensity|utili[sz]ation|power|watts|energy|temp|"
    r"temperature|mhz|timestamp|datetime|date|mismatch\w*|vs|relative|miss|misses|hit|hits|"
    r"cycles|ticks|util|usage"
)
# How far a result is from the right one.
ERROR_TITLE = re.compile(
    r"(?i)(?:(?:max|mean|avg|abs|absolute|rel|relative|norm|l2)[ _.]?){0,3}"
    r"(?:err|error|diff|residual|rmse)"
)
_NUMBERING = re.compile(
    r"(?:run|rep|repeat|repetition|trial|iter|iteration|sample|round|attempt|row|)"
    r"(?:id|idx|index|no|num|number|)|seed|notes?|comments?|remarks?"
)
_FOOTPRINT = re.compile(
    r"memory\w*(?:bytes|[kmg]i?b)|^(?:bytes|[kmg]i?b)\w*memory|^(?:peak|max)(?:mem|rss)"
)


def is_no_setting(title: str) -> bool:
    """The column holds an outcome, or numbers the rows, so it does not tell points apart."""
    said = words(title)
    if {"limit", "cap", "target", "set", "shared", "of"}.intersection(said):
        return "%" in title or "pct" in said
    is_footprint = bool(_FOOTPRINT.search(key(title)))
    is_outcome = "%" in title or is_footprint or any(map(_OUTCOME_WORDS.fullmatch, said))
    return is_outcome or bool(title.isascii() and _NUMBERING.fullmatch(key(title)))
