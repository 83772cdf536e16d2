"""The files that come with recoup: studies and cluster files."""

from pathlib import Path

from recoup.errors import require_known


def shipped_text(folder: str, kind: str, name: str) -> str:
    package = Path(__file__).parent
    # Inside an installed package, and beside src/ in a checkout.
    home = next(path for root in (package, package.parents[1]) if (path := root / folder).is_dir())
    files = {path.stem: path for path in sorted(home.iterdir()) if path.is_file()}
    require_known(kind, name, files)
    return files[name].read_text("utf-8")
