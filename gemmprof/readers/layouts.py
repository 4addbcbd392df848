"""Rearrange a table in place, so that it has one row of titles and a row for each run."""

import re
from itertools import takewhile, zip_longest

from ..core.errors import InputError
from .columns import NOTE, OBSERVED, flag
from .hints import UNITS, Hints
from .numbers import ABSENT
from .problems import sizes_in
from .records import MOST_CELLS
from .statuses import status_in
from .table import Table, key
from .titles import SIZES, figure_of, is_no_setting, role_of, split_figure, unit_named

MOST_TITLED = 200  # columns
SIZE_TITLE = re.compile(
    r"(?:N ?= ?)?(\d{1,9}(?:[²³]|\^[23]|(?: ?[x\u00d7] ?\d{1,9}){0,2}))(?: (\D.*))?", re.I
)
_REPEAT = re.compile(
    r"(?<![a-z])(?:run|rep|repeat|trial|sample|iter|(?P<kept>time))[ _#]{0,2}(?P<number>\d{1,4})"
    r"(?![a-z\d])",
    re.IGNORECASE,
)
_LETTERED_SIZE = re.compile(r"(?:^|[-_/ ,]|(?<=\d))([MNK])[=_:]?([1-9]\d{0,8})(?!\d)", re.I)
_LAST_SIZE = re.compile(r"(?:/|[-_ ](?=\d+x))([1-9]\d{0,8}(?:x\d{1,9}){0,2})$")


def rearrange(table: Table, name: str, hints: Hints) -> None:
    _join_second_row_of_titles(table)
    _join_row_of_units(table)
    _join_counts_of_tests(table)
    if table.separator == "|":
        _repeat_leading_cells(table, name)
    if not _has_measure(table, hints):
        _spread_metrics(table, name)
    if not _has_measure(table, hints):
        _stack_repeats(table, name)
    if not _has_size(table, hints):
        _stack_sizes(table, name, hints)
    if not _has_size(table, hints):
        _split_names(table, name, hints)
    if not _has_measure(table, hints):
        _title_by_cells(table, hints)


def _has_size(table: Table, hints: Hints) -> bool:
    roles = (*SIZES, "shape")
    return hints.maps(*roles) or any(role_of(title) in roles for title in table.header)


def _has_measure(table: Table, hints: Hints) -> bool:
    """A column holds the time or speed of whichever kernel its row names."""
    mapped = {key(title) for role, title in hints.columns if role in ("time", "speed")}
    if mapped.intersection(map(key, table.header)) - {"value"}:
        return True
    return any(
        figure and figure.kind == "time" and not figure.label
        for figure in map(figure_of, table.header)
    )


def _join_second_row_of_titles(table: Table) -> None:
    """Such as `Time (ms)` over `naive` and `tiled`. A title spans the empty cells after it."""
    below = table.rows[0][1] if table.rows else []
    pairs = list(zip_longest(table.header, below, fillvalue=""))
    is_spanning = any(low and not top for top, low in pairs[1:]) and any(table.header)
    roles = [low in ("", top) for top, low in pairs if role_of(top) in ("kernel", *SIZES, "shape")]
    names_a_role = any(role_of(low) in ("kernel", *SIZES, "shape") for low in below)
    if not (is_spanning and all(roles) and (roles or names_a_role)):
        return
    table.header, above = [], ""
    for top, low in pairs:
        above = top or above
        is_whole = not low or low == top or role_of(low)
        table.header.append((low or top) if is_whole else f"{low} {above}".strip())
    del table.rows[0]


def _join_row_of_units(table: Table) -> None:
    """A row under the header that has units and no number is part of the header."""
    cells = table.rows[0][1] if table.rows else []
    if any(map(unit_named, cells)) and not any(map(str.isdigit, "".join(cells))):
        for index, cell in enumerate(cells[: len(table.header)]):
            figure = figure_of(table.header[index])
            is_other = role_of(table.header[index]) or (figure and figure.unit)
            if unit_named(cell) and not is_other:
                table.header[index] += f" ({cell})"
        del table.rows[0]


def _join_counts_of_tests(table: Table) -> None:
    """Columns `passed` and `total` become a verdict such as 3/10."""
    passed = table.column("passed", "tests_passed", "num_passed", "n_passed")
    total = table.column("total", "tests", "tests_total", "total_tests", "num_tests", "n_tests")
    if passed is None or total is None:
        return
    are_bare = (key(table.header[passed]), key(table.header[total])) == ("passed", "total")
    if are_bare and table.sample(passed) <= {"0", "1"}:  # a truth, and a total of something else
        return
    for _, row in table.rows:
        if len(row) > max(passed, total) and row[passed].isdigit() and row[total].isdigit():
            row[passed] += f"/{row[total]}"


def _repeat_leading_cells(table: Table, name: str) -> None:
    """Markdown cannot merge cells, so a kernel or size is often written only in its first row."""
    roles = (*SIZES, "shape", "kernel", "dtype")
    leading = takewhile(lambda title: not figure_of(title), table.header)
    width = max((n for n, title in enumerate(leading, 1) if role_of(title) in roles), default=0)
    above: list[str] = []
    lines = []
    for line, row in table.rows:
        blanks = len(list(takewhile(lambda cell: not cell, row)))
        if any(above[:blanks]) and blanks < min(width, len(above)):
            row[:blanks] = above[:blanks]
            lines.append(line)
        above = row
    if lines:
        table.notes.append(
            f"{name}: empty cells at the start of a row are read as those above them, first on "
            f"line {lines[0]}."
        )


def _title_by_cells(table: Table, hints: Hints) -> None:
    """A column whose cells all have a unit of time, or all one of speed, gets it in its title."""
    mapped = {key(title) for _, title in hints.columns}
    for index, title in enumerate(table.header[:MOST_TITLED]):
        if role_of(title) or figure_of(title) or is_no_setting(title) or key(title) in mapped:
            continue
        cells = sorted(cell for cell in table.sample(index) if any(map(str.isdigit, cell)))
        found = [split_figure(cell)[1] for cell in cells]
        if found and found[0] and all(unit and unit.kind == found[0].kind for unit in found):
            table.header[index] += f" ({found[0].name})"


def _full_rows(table: Table, name: str) -> list[tuple[int, list[str]]]:
    width = len(table.header)
    for line, row in table.rows:
        if any(row[width:]):
            raise InputError(
                f"{name}, {table.row_word} {line}: the row has {len(row)} cells, and the header "
                f"{width}.",
                "Give the table one row of titles, and each row a cell for every title.",
            )
    return [(line, (row + [""] * width)[:width]) for line, row in table.rows]


def _check_cells(count: int, name: str) -> None:
    if count > MOST_CELLS:
        raise InputError(f"{name} has over {MOST_CELLS:,} values.", "Split it into several files.")


def _spread_metrics(table: Table, name: str) -> None:
    """Rows of `metric,value` become a column for each metric."""
    metric, value = table.column("metric", "measure", "quantity"), table.column("value")
    if metric is None or value is None:
        return
    unit = table.column("unit", "units")
    kept = [n for n in range(len(table.header)) if n not in (metric, value, unit)]
    runs: dict[tuple[tuple[str, ...], int], tuple[int, dict[str, str]]] = {}
    seen: dict[tuple[tuple[str, ...], str], int] = {}  # a metric that comes again is a repeat
    for line, row in _full_rows(table, name):
        rest, title = tuple(row[n] for n in kept), row[metric]
        if unit is not None and row[unit].lower() not in ABSENT:
            title += f" ({row[unit]})"
        repeat = seen[rest, title] = seen.get((rest, title), 0) + 1
        runs.setdefault((rest, repeat), (line, {}))[1][title] = row[value]
    titles = list(dict.fromkeys(title for _, title in seen if title))
    _check_cells(len(runs) * (len(titles) + len(kept)), name)
    table.header = [table.header[n] for n in kept] + titles
    table.rows = [
        (line, [*rest, *(values.get(title, "") for title in titles)])
        for (rest, _), (line, values) in runs.items()
    ]


def _stack(table: Table, name: str, title: str, places: dict[str, dict[str, int]]) -> None:
    """`places` has a row's worth of columns, by their new titles, for each value of `title`."""
    titles = list(dict.fromkeys(one for columns in places.values() for one in columns))
    moved = {index for columns in places.values() for index in columns.values()}
    kept = [n for n in range(len(table.header)) if n not in moved]
    _check_cells(len(table.rows) * len(places) * (len(kept) + len(titles)), name)
    rows = []
    for line, row in _full_rows(table, name):
        is_empty = not any(row[n] for n in moved)
        for value, columns in places.items():
            cells = [row[columns[one]] if one in columns else "" for one in titles]
            if any(cells) or (is_empty and len(row) - row.count("") > 1):
                rows.append((line, [*(row[n] for n in kept), value, *cells]))
    table.header, table.rows = [*(table.header[n] for n in kept), title, *titles], rows


def _stack_repeats(table: Table, name: str) -> None:
    """Columns such as `run1_ms` and `run2_ms` become a row each."""
    places: dict[str, dict[str, int]] = {}
    spellings: dict[str, str] = {}
    for index, title in enumerate(table.header):
        if found := _REPEAT.search(title[:200]):
            rest = title.replace(found[0], found["kept"] or "").strip("_ ")
            figure = figure_of(rest)
            is_titled = figure and (figure.label or figure.kind != "time")
            rest = rest if is_titled else f"time {rest}"
            places.setdefault(found["number"], {})[spellings.setdefault(key(rest), rest)] = index
    if len(places) > 1:
        _stack(table, name, OBSERVED + "repeat", places)


def _stack_sizes(table: Table, name: str, hints: Hints) -> None:
    """Columns such as `512` and `1024` become a row each."""
    found = {n: one for n, title in enumerate(table.header) if (one := SIZE_TITLE.fullmatch(title))}
    found = {n: one for n, one in found.items() if not one[2] or figure_of(one[2])}
    if len({one[1] for one in found.values()}) < 2:
        return
    places: dict[str, dict[str, int]] = {}
    for index, one in found.items():
        title = one[2] or _kind_of_cells(table, list(found), name, hints)
        if title in places.setdefault(one[1], {}):
            raise InputError(f"{name} has two columns named {one[0]}.", "Remove or rename one.")
        places[one[1]][title] = index
    _stack(table, name, "shape", places)
    table.notes.append(f"{name}: titles such as {next(iter(places))} are taken for sizes.")


def _kind_of_cells(table: Table, places: list[int], name: str, hints: Hints) -> str:
    """Whether they are times or speeds."""
    cells = (cell for n in places[:20] for cell in table.sample(n) if not status_in(cell))
    units = (split_figure(cell)[1] for cell in cells if cell[0].isdigit())
    kinds = set(hints.units) or {unit.kind if unit else "" for unit in units}
    if kinds not in ({"time"}, {"speed"}):
        raise InputError(
            f"{name} seems to have a column for each size, but its cells do not all name a unit "
            "of time, or all one of speed.",
            f"Give it, as in {flag('unit', 'ms')}. The units are {UNITS}.",
        )
    return kinds.pop()


def _sizes_in_name(kernel: str) -> tuple[str, dict[str, int]]:
    """The name without the sizes of `naive_N512`, `gemm/512` or `gemm_64x32x16`, and those."""
    lettered = {letter.upper(): int(size) for letter, size in _LETTERED_SIZE.findall(kernel)}
    if "N" in lettered:
        return _LETTERED_SIZE.sub("", kernel).strip("-_/ ,") or "kernel", lettered
    if found := _LAST_SIZE.search(kernel):
        return kernel[: found.start()] or "kernel", sizes_in(found[1]) or {"N": int(found[1])}
    return kernel, {}


def _split_names(table: Table, name: str, hints: Hints) -> None:
    """Where every kernel's name holds a size, that becomes a column."""
    mapped = [title for role, title in hints.columns if role == "kernel"]
    index = table.column(*(mapped or [one for one in table.header if role_of(one) == "kernel"]))
    if index is None:
        return
    names = {row[index] for _, row in table.rows if len(row) > max(index, 1) and row[index]}
    split = {kernel: _sizes_in_name(kernel) for kernel in sorted(names)}
    sized = {str(sizes): kernel for kernel, (_, sizes) in split.items() if sizes}
    are_all_sized = bool(sized) and all(sizes for _, sizes in split.values())
    examples = " and ".join(list(sized.values())[:2])
    if "N" in hints.shape and len(sized) > 1:
        said = f"{name} has names that seem to hold different sizes, such as {examples}"
        if are_all_sized and not mapped:
            raise InputError(
                f"{said}, and --N gives one for all.",
                "Leave out --N. If those are not the problems' sizes, add "
                f"{flag('kernel', table.header[index])}.",
            )
        table.notes.append(f"{said}. --N is used for all of them.")
    elif "N" not in hints.shape and are_all_sized:
        note = f"Sizes are taken from names such as {examples}."
        table.rows = _full_rows(table, name)
        for _, row in table.rows:
            row[index], sizes = split.get(row[index], ("", {}))
            row += [*(str(sizes.get(size, "")) for size in SIZES), note] if sizes else [""] * 4
        table.header += [*SIZES, NOTE]
