"""One function a command. The package root exports them."""

from typing import Any

from ..core.document import Document


def _figure(document: Document) -> Any:
    from ..render.views import figure

    return figure(document)


def _notebook(document: Document) -> Any:
    from ..render.notebook import bundle

    return bundle(document)


Document.views.update(figure=_figure, notebook=_notebook)
