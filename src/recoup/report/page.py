"""The report as one HTML page, and as files in a results folder."""

import base64
import contextlib
import html
import os
from importlib.resources import files
from pathlib import Path

import xarray as xr

from recoup.analysis.tables import fit_counts
from recoup.report.contents import Contents
from recoup.report.formats import to_csv, to_latex, to_markdown
from recoup.report.items import Image, Section, Table
from recoup.report.prose import count_sentence, methods
from recoup.store.folder import write_whole

# Lists the files of the last report, so that the next removes those and none of the user's.
_WRITTEN = ".report-files"


class Report:
    """Everything that can be said of a cube. It shows itself in a notebook."""

    def __init__(self, cube: xr.Dataset) -> None:
        self._cube = cube
        self.sections = [*Contents(cube).sections(), Section("Methods", [methods(cube)])]

    def html(self, *, linked: bool = True) -> str:
        import jinja2

        environment = jinja2.Environment(autoescape=True, trim_blocks=True)
        environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
        template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
        return template.render(
            title=self._cube.attrs.get("title") or "Recovery study",
            counts=count_sentence(self._cube),
            trouble=fit_counts(self._cube)[["pending", "failed"]].any(axis=None),
            sections=self.sections,
            linked=linked,
        )

    def _repr_html_(self) -> str:
        page = html.escape(self.html(linked=False))
        return f'<iframe sandbox srcdoc="{page}" style="width: 100%; height: 48rem; border: 0"></iframe>'

    def files(self) -> dict[str, bytes]:
        """Each figure and table in every format, by its path in a results folder."""
        found: dict[str, bytes] = {}
        for item in (item for section in self.sections for item in section.items):
            if isinstance(item, Image):
                found |= {f"figures/{item.name}.png": item.png, f"figures/{item.name}.pdf": item.pdf}
            elif isinstance(item, Table):
                caption = f"{item.title.rstrip('.')}. {item.remark}"
                found[f"tables/{item.name}.csv"] = to_csv(item.numbers).encode()
                found[f"tables/{item.name}.md"] = to_markdown(item.text, caption).encode()
                found[f"tables/{item.name}.tex"] = to_latex(item.text, caption).encode()
        return found


def write_report(cube: xr.Dataset, folder: str | os.PathLike[str]) -> Path:
    """Write report.html, figures/ and tables/, and return the page's path."""
    folder, report = Path(folder).expanduser(), Report(cube)
    contents, listing = report.files(), folder / _WRITTEN
    earlier = set(listing.read_text("utf-8", errors="replace").splitlines()) if listing.is_file() else set()
    for path in (*folder.glob("figures/*"), *folder.glob("tables/*")):
        if (name := path.relative_to(folder).as_posix()) in earlier and name not in contents:
            with contextlib.suppress(OSError):
                path.unlink()
    write_whole(listing, "\n".join(contents).encode())
    for name, content in contents.items():
        write_whole(folder / name, content)
    write_whole(folder / "report.html", report.html().encode())
    return folder / "report.html"
