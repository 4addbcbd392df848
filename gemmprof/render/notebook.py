"""Results in Jupyter: the terminal's tables as HTML, with their pictures."""

from typing import Any

from markupsafe import Markup

from ..core.document import Document
from ..core.graph import Graphs
from ..core.report import Report
from ..core.run import Run
from . import views
from .report import html
from .text import terminal

MOST_GRAPHS = 3


def bundle(document: Document) -> dict[str, str]:
    plain = views.as_text(terminal.console(force_jupyter=False, force_terminal=False), document)
    if isinstance(document, Report) and document.text.startswith("<!doctype"):
        frame = Markup(
            '<iframe title="gemmprof report" sandbox="allow-scripts" width="100%" height="700" '
            'srcdoc="{}"></iframe>'
        )
        return {"text/plain": plain, "text/html": str(frame.format(document.text))}
    parts = [html.captured(views.text_renderer(document), document)]
    parts += [Markup("<p><i>{}</i></p>").format(w) for w in getattr(document, "warnings", ())]
    figures: list[Any] = [] if isinstance(document, Run) else [views.figure(document)]
    for figure in filter(None, getattr(document, "figures", {}).values() or figures):
        parts.append(html.png_image(figure, figure.get_suptitle()))
    if isinstance(document, Graphs):
        from .graphs.graph_dot import to_dot
        from .graphs.layout import lay_out

        for graph in [graph for graph in document.graphs if not graph.helper][:MOST_GRAPHS]:
            parts.append(
                html.inline_svg(lay_out(to_dot(graph), "svg"), f"g{id(graph)}-", graph.name)
            )
    return {"text/plain": plain, "text/html": "\n".join(parts)}
