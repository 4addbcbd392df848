"""A report's verdicts: as a terminal table, and as Markdown for a pull request."""

import re
from collections.abc import Iterable

from rich.console import Console

from ...core import units
from ...core.machine import Machine
from ...core.report import Report, Verdict
from ..text.terminal import clean, table

HEADERS = ("kernel", "problem", "result", ">time", ">GFLOP/s", ">of peak", ">of library", "limit")
UNKNOWN = "n/a"


def cells(verdict: Verdict) -> list[str]:
    figures = (
        verdict.median_s and units.seconds(verdict.median_s),
        verdict.gflops and units.figure(verdict.gflops),
        verdict.peak_share and units.percent(verdict.peak_share),
        verdict.library_ratio and f"{units.figure(verdict.library_ratio)}x",
    )
    row = (verdict.kernel, verdict.problem, verdict.result, *figures, verdict.limit)
    return [str(cell or UNKNOWN) for cell in row]


def show_report(out: Console, report: Report) -> None:
    out.print(table(HEADERS, map(cells, report.verdicts)))


def machines(report: Report) -> list[Machine]:
    known = (run.machine for run in report.runs if run.machine.cpu or run.machine.gpu)
    return list({(m.host, m.gpu and m.gpu.name): m for m in known}.values())


def _text(value: object) -> str:
    """Nothing in it can become markup, a link or a mention."""
    flat = re.sub(r"\s+", " ", clean(value))
    return re.sub(r"([\\`*_\[\]<>|&#~$!])", r"\\\1", flat).replace("@", "@\u200b")


def _prose(text: str) -> str:
    """The same, but what stands between backticks stays code."""
    parts = enumerate(" ".join(clean(text).split()).split("`"))
    return "".join(f"`{part}`" if n % 2 and part else _text(part) for n, part in parts)


def _row(values: Iterable[str]) -> str:
    return f"| {' | '.join(values)} |"


def markdown(report: Report) -> str:
    lines = [
        "## gemmprof",
        "",
        _row(header.lstrip(">") for header in HEADERS),
        _row("---:" if header.startswith(">") else "---" for header in HEADERS),
        *(_row(map(_text, cells(verdict))) for verdict in report.verdicts),
        "",
    ]
    for verdict in report.verdicts:
        if notes := [*filter(None, [verdict.detail]), *verdict.findings]:
            lines += [f"**{_text(verdict.kernel)}**", "", *(f"- {_prose(n)}" for n in notes), ""]
    for machine in machines(report):
        devices = [part.name for part in (machine.cpu, machine.gpu) if part]
        versions = [f"{name} {version}" for name, version in machine.versions.items()]
        lines += [_text(f"Measured on {', '.join(devices + versions)}."), ""]
    lines += [line for warning in report.warnings for line in (f"> {_text(warning)}", "")]
    if report.command:
        lines += [f"    {line}" for line in clean(report.command).splitlines()]
    return "\n".join(lines).rstrip() + "\n"
