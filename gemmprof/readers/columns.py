"""Decide what each column of a table holds, or say which one is missing."""

import re
import shlex
from dataclasses import dataclass, field

from ..core.errors import InputError
from ..core.events import EVENTS, canonical
from ..core.rows import SETTING, SOURCE_SUFFIX, unguarded
from .hints import UNITS, Hints
from .numbers import ABSENT, Numbers
from .perf_events import split_event
from .problems import dtype_named, op_named, sizes_in
from .statuses import KEPT_KINDS, is_about_failure, kind_of_column, may_be_verdicts
from .table import Table, key
from .titles import (
    OWN_TITLES,
    ROLE_OF,
    ROLES,
    SIZES,
    Figure,
    Unit,
    figure_of,
    is_no_setting,
    role_of,
    split_figure,
    unit_named,
    words,
)

TILES = ("B1", "B2")  # scripts write 0 for a kernel with no such tile
PARAM, OBSERVED = "param.", "observed."  # before a title, these settle what the column is
NOTE = "gemmprof.assumed"  # the column in which another reader says how it found a row's size
PREFERRED = ("median", "mean", None, "min", "total")  # among several columns of times
_SUREST_KERNEL_TITLES = ROLES["kernel"][:7]
_OTHER_FORMAT = re.compile(r"(?i)int|long|short|complex|fp\d|float")
_GPU_BRAND = re.compile(r"(?i)nvidia|geforce|tesla|quadro|[rg]tx|radeon|\b[abhv][12]00\b")
_SIZE_WORDS = {"rows", "cols", "columns", "width", "height", "depth", "inner", "dim", "hidden"}
_PRODUCTS = ("matmul", "gemm", "sgemm", "dgemm", "mm", "bmm")
_BARE_UNITS = ("s", "ms", "us", "ns")  # beside a column of times, these name parameters
_FRACTION = re.compile(r"-?(\d*[.,]\d+)(?:e[-+]?\d+)?", re.IGNORECASE)
_MAY_BE_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_TIME_OF_DAY = re.compile(r"[\dT ]\d:[0-5]\d(?::[0-5]\d|$)")
MANY_VALUES = 5


@dataclass
class Columns:
    titles: list[str]
    roles: dict[str, int] = field(default_factory=dict)
    figures: dict[int, Figure] = field(default_factory=dict)  # every column of times or speeds
    units: dict[str, Unit] = field(default_factory=dict)  # of the time and the speed
    verdicts: dict[int, str] = field(default_factory=dict)  # with the kind of each
    counters: dict[str, tuple[int, int | None]] = field(default_factory=dict)  # value and source
    params: dict[str, int] = field(default_factory=dict)
    settings: dict[str, int] = field(default_factory=dict)  # in gemmprof's own tables
    observed: dict[str, int] = field(default_factory=dict)
    mapped: set[int] = field(default_factory=set)  # those that --columns names
    notes: list[str] = field(default_factory=list)  # what was assumed
    kernel: str = ""  # the name of every row's, where no column has it

    def assign(self, role: str, index: int) -> None:
        self.roles[role] = index
        self.params = {name: n for name, n in self.params.items() if n != index}
        self.observed = {name: n for name, n in self.observed.items() if n != index}

    @property
    def is_gemmprofs(self) -> bool:
        """In its own tables, any further column is a kernel's parameter, whatever its name."""
        return {"median_s", "ci95_low_s", "baseline_ratio"} <= set(self.titles)

    @property
    def has_size(self) -> bool:
        return any(role in self.roles for role in (*SIZES, "shape"))

    @property
    def has_measure(self) -> bool:
        return "time" in self.roles or "speed" in self.roles

    @property
    def labelled(self) -> dict[int, Figure]:
        """Columns such as `cublas_ms`, whose title says whose time or speed it is."""
        unused = set(self.observed.values())
        return {
            index: figure
            for index, figure in self.figures.items()
            if figure.label and figure.statistic != "side" and index in unused
        }

    def lacks(self, name: str, what: str, remedy: str) -> InputError:
        shown = ", ".join(title[:40] for title in self.titles[:30] if title)
        more = f" and {len(self.titles) - 30} more" if len(self.titles) > 30 else ""
        return InputError(f"{name} has no column for {what}. It has: {shown}{more}.", remedy)


def flag(role: str, title: str) -> str:
    return f"--columns {shlex.quote(f'{role}={title}')}"


def columns_of(table: Table, name: str, hints: Hints) -> Columns:
    found = Columns([unguarded(title).strip("*`") for title in table.header], notes=[*table.notes])
    free = {
        index: title
        for index, title in enumerate(found.titles)
        if any(map(str.isalnum, title)) and key(title) != "unnamed0"
    }
    absent = _take_mapped(found, free, hints)
    _take_counters(found, free)
    if found.is_gemmprofs:
        for index, title in list(free.items()):
            if title.startswith(SETTING):
                found.settings[free.pop(index).removeprefix(SETTING)] = index
            elif title not in OWN_TITLES and not title.startswith(OBSERVED):
                found.params[free.pop(index).removeprefix(PARAM)] = index
    _take_named(found, free, table, name)
    found.figures = {
        index: figure
        for index, title in enumerate(found.titles)
        if not title.startswith((PARAM, OBSERVED, SETTING)) and (figure := figure_of(title))
    }
    bare = {index for index in found.figures if found.titles[index].lower() in _BARE_UNITS}
    times = {n for n, one in found.figures.items() if one.kind == "time" and not one.label}
    for index in bare if times - bare else ():
        if index not in found.mapped:
            del found.figures[index]
    for kind in ("time", "speed"):
        _take_figure(found, free, kind, name, hints)
    for index, title in free.items():
        _take_other(found, index, title, table)
    if "error" in found.roles and not found.is_gemmprofs:  # there the status has the last word
        index = found.roles["error"]
        if kind_of_errors := _verdict_kind("error", table, index, set()):
            found.verdicts[index] = kind_of_errors
    for role, title in absent:
        if role not in found.roles and role not in ("param", "ignore"):
            units = f" The units are {UNITS}." if role == "unit" else ""
            raise found.lacks(
                name, f"'{title}', which --columns names", f"Name one of those.{units}"
            )
        found.notes.append(f"{name} has no column '{title}', so {role}={title} is not applied.")
    return found


def _take_mapped(found: Columns, free: dict[int, str], hints: Hints) -> list[tuple[str, str]]:
    """Returns what --columns names and the table lacks."""
    absent = []
    for role, wanted in hints.columns:
        titles = [title.removeprefix(PARAM).removeprefix(OBSERVED) for title in found.titles]
        places = [n for n, title in enumerate(titles) if title == wanted]
        places += [n for n, title in enumerate(titles) if key(wanted) and key(title) == key(wanted)]
        if not places:
            absent.append((role, wanted))
            continue
        free.pop(places[0], None)
        found.mapped.add(places[0])
        if role == "param":
            found.params[titles[places[0]]] = places[0]
        elif role in ("status", "verified"):
            found.verdicts[places[0]] = "status" if role == "status" else "verdict"
        elif role != "ignore":
            found.roles[role] = places[0]
    return absent


def _take_counters(found: Columns, free: dict[int, str]) -> None:
    places = {title.lower(): index for index, title in free.items()}
    for index, title in list(free.items()):
        source, event = places.get(title.lower() + SOURCE_SUFFIX), split_event(title)[0]
        if source is not None or event in EVENTS:
            found.counters[event if source is None else canonical(title)] = index, source
        elif not title.lower().endswith(SOURCE_SUFFIX):
            continue
        del free[index]


def _take_named(found: Columns, free: dict[int, str], table: Table, name: str) -> None:
    """Each role goes to the column with the likeliest title, if its cells can play that role."""
    claims: dict[str, list[int]] = {}
    for index, title in free.items():
        role = "note" if title == NOTE else role_of(title)
        if role and role not in found.roles and _can_be(role, title, table, index):
            claims.setdefault(role, []).append(index)
    for role, places in claims.items():
        best, *others = sorted(places, key=lambda n: _rank(key(free[n])))
        if any(key(free[other]) == key(free[best]) for other in others):
            raise InputError(f"{name} has two columns named {free[best]}.", "Remove or rename one.")
        if role in ("status", "verified"):
            found.verdicts[best] = "status" if role == "status" else "verdict"
        else:
            found.roles[role] = best
        del free[best]
    for role in ("backend", "op"):
        if "kernel" not in found.roles and role in found.roles:
            index = found.roles["kernel"] = found.roles[role]
            if role == "backend" or not _names_operations(found, table, index):
                del found.roles[role]


def _names_operations(found: Columns, table: Table, index: int) -> bool:
    """A column `op` may also name ways to do one product, such as `naive` and `tiled`."""
    return index in found.mapped or any(cell.lower() in _PRODUCTS for cell in table.sample(index))


def _rank(title_key: str) -> int:
    if title_key not in ROLE_OF or title_key in _SUREST_KERNEL_TITLES:
        return 0
    return ROLES[ROLE_OF[title_key]].index(title_key)


def _can_be(role: str, title: str, table: Table, index: int) -> bool:
    """A title such as `precision` or `rows` may mean something else."""
    cells = [cell for cell in table.sample(index) if cell.lower() not in ABSENT]
    numbers = Numbers("")
    are_numbers = all(numbers.lenient(cell) is not None for cell in cells)
    if role == "kernel":
        return not are_numbers or key(title) in _SUREST_KERNEL_TITLES
    if role == "gpu" and key(title) != "gpu":
        return bool(cells) and all(map(_GPU_BRAND.search, cells))
    if role == "error":
        return not (cells and are_numbers)
    if role in ("M", "K", "batch", "threads", "reps") and key(title) != key(role) and cells:
        values = [numbers.lenient(cell) for cell in cells]
        if not any(value is not None and value == int(value) for value in values):
            return False
    if role == "shape":
        if key(title) not in ROLE_OF and all(table.column(size) is not None for size in SIZES):
            return False  # a tile's
        return are_numbers or any(map(sizes_in, cells))
    if role == "dtype" and key(title) != "dtype":
        return any(dtype_named(cell) or _OTHER_FORMAT.search(cell) for cell in cells)
    if role == "op" and key(title) == "operation":
        return any(map(op_named, cells)) or table.column(*ROLES["kernel"]) is None
    if role == "unit":
        are_titled = any((figure := figure_of(one)) and figure.unit for one in table.header)
        return any(map(unit_named, cells)) or not are_titled
    if role == "M" and key(title) in ("rows", "nrows"):
        return table.column("cols", "columns", "ncols") is not None and table.column("N") is None
    return True


def _take_figure(found: Columns, free: dict[int, str], kind: str, name: str, hints: Hints) -> None:
    """The column of times, or of speeds: the one whose title says nothing else."""
    if kind not in found.roles:
        own = {
            index: figure
            for index, figure in found.figures.items()
            if index in free and figure.kind == kind and figure.statistic != "side"
            if key(free[index]) not in ("flops", "perf")  # a count, and a tool
        }
        plain = [index for index, figure in own.items() if not figure.label]
        if not plain and len(own) == 1 and "kernel" in found.roles and kind == "time":
            plain = list(own)
            found.notes.append(f"The column {free[plain[0]]} is taken for the kernel's time.")
        if not plain:
            return
        best = min(plain, key=lambda n: _preference(own[n], free[n]))
        if sum(free[n] == free[best] for n in plain) > 1:
            raise InputError(
                f"{name} has several columns named {free[best]}.",
                f"Put each one's kernel in its title, as in 'tiled {free[best]}'.",
            )
        others = [free[n] for n in own if n != best and (own[n].label or not own[n].statistic)]
        if kind == "time" and others:
            found.notes.append(
                f"The time is the column {free[best]}, not {' or '.join(others[:5])}; "
                f"{flag('time', others[0])} gives another."
            )
        found.roles[kind] = best
        del free[best]
    titled = found.figures.get(found.roles[kind])
    said = titled.unit if titled and titled.kind == kind else None
    given = hints.units.get(kind)
    if said and given and said != given and not hints.maps(kind):
        title = found.titles[found.roles[kind]]
        found.notes.append(f"The column {title} names its unit, so {given.name} is not applied.")
        given = None
    if unit := given or said:
        found.units[kind] = unit


def _preference(figure: Figure, title: str) -> tuple[int, bool, bool]:
    """A title that says no more than `time` may be of all the calls."""
    return PREFERRED.index(figure.statistic), "per" not in words(title), not figure.unit


def _take_other(found: Columns, index: int, title: str, table: Table) -> None:
    if title.startswith(OBSERVED):
        found.observed[title.removeprefix(OBSERVED)] = index
        return
    if not title.startswith(PARAM):
        cells = table.sample(index)
        if index not in found.figures and (kind := _verdict_kind(title, table, index, cells)):
            found.verdicts[index] = kind
            if kind in KEPT_KINDS:
                found.observed[title] = index
            return
        is_format = cells and all(len(cell) > 2 and dtype_named(cell) for cell in cells)
        if is_format and "dtype" not in found.roles and key(title) in ("type", "format", "mode"):
            found.roles["dtype"] = index
            return
        is_ratio = "/" in title and are_ratios(cells)
        if (
            index in found.figures
            or is_no_setting(title)
            or is_ratio
            or _look_measured(cells, table)
        ):
            found.observed[title] = index
            return
        many = max(MANY_VALUES, min(len(table.rows), 500) / 2)
        # In a table with no column of times, it may be a kernel's.
        if found.has_measure and len(_fractions(cells, table)) >= many:
            found.notes.append(
                f"The column {title} is taken for a parameter, so few rows are repeats. If it was "
                f"measured, give {flag('ignore', title)}."
            )
        if doubt := _possible_role(found, title, cells):
            found.notes.append(
                f"The column {title} is taken for a parameter. If it {doubt[1]}, "
                f"give {flag(doubt[0], title)}."
            )
    plain = title.removeprefix(PARAM)
    block = re.fullmatch(r"blocksize([mnk])", key(plain))
    plain = f"block_size_{block[1]}" if block else plain
    found.params[plain.upper() if plain.upper() in TILES else plain] = index


def _possible_role(found: Columns, title: str, cells: set[str]) -> tuple[str, str] | None:
    """One that would change a row's speed or status, and the same in words."""
    if may_be_verdicts(title, cells):
        return "verified", "says whether a row is right"
    if not (found.has_measure and cells and all(map(str.isdigit, cells))):
        return None
    if key(title) in ("b", "bs", "bsz") and "batch" not in found.roles:
        return "batch", "is the batch"
    lacking = [size for size in "KM" if size not in found.roles and "shape" not in found.roles]
    said = set(words(title))
    if lacking and said & _SIZE_WORDS and not said & {"block", "tile", "grid", "vector", "simd"}:
        return lacking[0], f"is the size {lacking[0]}"
    return None


def are_ratios(cells: set[str]) -> bool:
    return bool(cells) and all(re.fullmatch(r"~?[\d.,]+ ?[%x\u00d7]", cell) for cell in cells)


def _fractions(cells: set[str], table: Table) -> list[str]:
    """Their digits. Where the decimal mark is not known, 1.024 may be a whole number."""
    is_sure = table.likely_decimal == "."
    return [
        found[1]
        for cell in cells
        if (found := _FRACTION.fullmatch(cell[:40]))
        if (is_sure and "." in cell) or not _MAY_BE_GROUPED.fullmatch(cell)
    ]


def _look_measured(cells: set[str], table: Table) -> bool:
    """Settings are round numbers. These have units, or tell the time, or are long fractions."""
    if cells and all(len(cell) > 7 and _TIME_OF_DAY.search(cell) for cell in cells):
        return True
    if len(cells) > 1 and all(split_figure(cell)[1] for cell in cells):
        return True
    long = sum(len(re.sub(r"\D", "", text).strip("0")) >= 4 for text in _fractions(cells, table))
    return len(cells) > 1 and long > len(cells) / 2


def _verdict_kind(title: str, table: Table, index: int, first_cells: set[str]) -> str | None:
    """The whole column decides, since its one failure may come last."""
    are_figures = len(first_cells) > 100 and all(cell[:1].isdigit() for cell in first_cells)
    if are_figures and not is_about_failure(title):
        return None
    return kind_of_column(title, {row[index] for _, row in table.rows if index < len(row)})
