"""One self-contained HTML page, and its figures as files."""

import base64
import io
from collections.abc import Sequence
from contextlib import AbstractContextManager

import jinja2
import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import LogFormatter, ScalarFormatter

from pipeline.reporting.content import Section, SummaryItem
from pipeline.reporting.style import MATHTEXT_GID

_PNG_DPI = 180
_CSS_PIXELS_PER_INCH = 96


def disable_latex() -> AbstractContextManager[None]:
    """A matplotlibrc in the working directory, such as a received study's, could start LaTeX."""
    return mpl.rc_context({"text.usetex": False})


def render_report(
    title: str,
    description: str,
    summary_items: Sequence[SummaryItem],
    sections: Sequence[Section],
    command: str,
    config: str,
    digest: str = "",
) -> tuple[str, dict[str, bytes]]:
    """Return the HTML and the figure files by name. `digest` identifies the study's state."""
    files: dict[str, bytes] = {}
    images = {}
    for plot in (plot for section in sections for plot in section.plots):
        png, pdf = _encode_figure(plot.figure)
        files |= {f"{plot.name}.png": png, f"{plot.name}.pdf": pdf}
        width = round(plot.figure.get_figwidth() * _CSS_PIXELS_PER_INCH)
        images[plot.name] = base64.b64encode(png).decode(), width
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pipeline.reporting", ""), autoescape=True
    )
    page = environment.get_template("page.html").render(
        title=title,
        description=description,
        checks=[item for item in summary_items if item.passed is not None],
        results=[item for item in summary_items if item.passed is None],
        sections=sections,
        images=images,
        command=command,
        config=config,
        digest=digest,
    )
    return page, files


def _encode_figure(figure: Figure) -> tuple[bytes, bytes]:
    """Encode as PNG and PDF with one layout pass. Journals require TrueType fonts."""
    _disable_mathtext(figure)
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.set_dpi(_PNG_DPI)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
    with mpl.rc_context({"pdf.fonttype": 42}):
        figure.savefig(png, format="png", dpi=_PNG_DPI)
        figure.savefig(pdf, format="pdf", dpi=300, metadata={"CreationDate": None})
    return png.getvalue(), pdf.getvalue()


def _disable_mathtext(figure: Figure) -> None:
    """Render "$" in user text literally. Matplotlib's tick labels may use mathtext."""
    tick_labels: set[Text] = set()
    for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
        if isinstance(axis.get_major_formatter(), ScalarFormatter | LogFormatter):
            tick_labels.update(set(axis.findobj(Text)) - {axis.label})
    for text in set(figure.findobj(Text)) - tick_labels:
        text.set_parse_math(text.get_gid() == MATHTEXT_GID)
