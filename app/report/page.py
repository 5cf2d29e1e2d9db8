"""Gather the sections, and render them."""

import base64
import io
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path

from jinja2 import Template
from matplotlib.figure import Figure

from ...core.errors import InputError
from ...core.files.reader import Reader, Source
from ...core.files.writer import Destination, check_destination, whole_file
from ...core.options import Reading
from ...labeling.options import DEFAULT_STORE
from ...labeling.store.store import Store, StorePath
from .judging import judge_sections
from .results import result_sections
from .section import Gap, Section


def write_report(
    out: Destination = "report.html",
    *,
    project: str | Path = ".",
    judge: str | None = None,
    judgments: Source | None = None,
    catalog: Source | None = None,
    store: StorePath = DEFAULT_STORE,
    reading: Reading | None = None,
) -> list[str]:
    """Nothing is scored or trained. Returns the sections' titles."""
    if Path(out).suffix.lower() not in (".html", ".htm") or "://" in str(out):
        raise InputError(f"{out}: the report is a local file whose name ends in .html.")
    check_destination(out, any_format=True)
    if not (project := Path(project).expanduser()).is_dir():
        raise InputError(f"{project} is not a folder.")
    with Store(store, create=False) as opened, Reader(reading) as reader:
        parts = [
            *judge_sections(opened, judge, judgments, catalog, reader),
            *result_sections(project),
        ]
    sections = [part for part in parts if isinstance(part, Section)]
    if not sections:
        raise InputError("There is nothing to report yet. Start with `shelfjudge label`.")
    template = Template(
        (files("shelfjudge.app.report") / "page.html").read_text("utf-8"), autoescape=True
    )
    page = template.render(
        project=project.resolve().name,
        day=datetime.now(UTC).date(),
        sections=sections,
        gaps=[part for part in parts if isinstance(part, Gap)],
        embedded=_embedded,
    )
    with whole_file(out) as file:
        file.write(page.encode())
    return [section.title for section in sections]


def _embedded(figure: Figure) -> str:
    figure.savefig(svg := io.BytesIO(), format="svg")
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
