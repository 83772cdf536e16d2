"""A results folder. Files appear whole or not at all, and parts never change, so nothing needs a lock."""

import contextlib
import os
import uuid
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from recoup.errors import RecoupError, RecoupWarning, located
from recoup.store import parts
from recoup.store.blocks import Block
from recoup.store.plan import Plan
from recoup.study.seeds import digest

_OUTPUTS = ("study.json", "cube.nc", "report.html", "figures", "tables", "parts")
SOLVE_FOLDER = "solve"
"""Within a results folder, the one for the fits of `recoup solve`."""


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write to, which then takes the place of `path` in one step."""
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise RecoupError(f"cannot write {path}: {reason}. What was stored before is intact") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.cube_path = self.path / "cube.nc"
        self.parts_path = self.path / "parts"
        self._plan_path = self.path / "study.json"
        self._history_path = self.path / "history"
        self._damaged: set[Path] = set()

    def recorded_plan(self) -> Plan | None:
        """The study that last ran here. Its copy in the history stands in for a damaged study.json."""
        history = sorted(self._history_path.glob("study-*.json"), key=lambda path: -path.stat().st_mtime_ns)
        for path in (self._plan_path, *history):
            try:
                with located(self.path):
                    return Plan.from_json(path.read_bytes())
            except RecoupError:
                raise
            except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
                continue
        return None

    def plan(self) -> Plan:
        if (plan := self.recorded_plan()) is None:
            problem = "has no readable study.json" if self.path.exists() else "does not exist"
            raise RecoupError(f"{self.path} {problem}. Give the folder that `recoup run` wrote")
        return plan

    def record(self, plan: Plan) -> None:
        # Looked for first: a run that starts beside this one writes its history before any of them.
        present = [name for name in _OUTPUTS if (self.path / name).exists()]
        if (self.path / SOLVE_FOLDER / "study.json").exists():
            present = [name for name in present if name not in ("tables", "figures")]
        if present and not any(self._history_path.glob("study-*.json")) and self.recorded_plan() is None:
            raise RecoupError(
                f"{self.path} is not a results folder, and a run would write over its {present[0]}. "
                "Choose another folder"
            )
        text = plan.to_json()
        write_whole(self._history_path / f"study-{digest(text)}.json", text.encode())
        if self.has_only_cube():  # results that no part could bring back
            self.cube_path.replace(self._history_path / f"cube-{uuid.uuid4().hex[:8]}.nc")
            warnings.warn(f"{self.cube_path} came without parts, and is now in history/", RecoupWarning, 2)
        write_whole(self._plan_path, text.encode())

    def has_only_cube(self) -> bool:
        """As a folder has that was passed on without its parts."""
        return self.cube_path.exists() and not self.parts_path.exists()

    def add(self, blocks: Sequence[Block]) -> None:
        self.add_part(parts.encode(blocks))

    def add_part(self, content: bytes) -> None:
        write_whole(self.parts_path / parts.name_of(content), content)

    def parts(self) -> "Parts":
        """The parts that are there now. Those that a running study adds later are not among them."""
        return Parts(sorted(self.parts_path.glob(f"{'[0-9a-f]' * 32}.npz")), self._damaged)

    def set_damaged_aside(self) -> None:
        for path in self._damaged:
            with contextlib.suppress(FileNotFoundError):  # another run was first
                path.replace(path.with_suffix(".damaged"))
        self._damaged.clear()


class Parts:
    """Blocks that can be read more than once, with one part in memory at a time."""

    def __init__(self, paths: list[Path], damaged: set[Path]) -> None:
        self._paths, self._damaged = paths, damaged

    def contents(self) -> Iterator[bytes]:
        for path in self._paths:
            try:
                content = path.read_bytes()
            except FileNotFoundError:
                continue
            if parts.name_of(content) == path.name:
                yield content
            elif path not in self._damaged:
                self._damaged.add(path)
                warnings.warn(f"{path} is damaged, so its fits count as not done", RecoupWarning, 2)

    def __iter__(self) -> Iterator[Block]:
        for content in self.contents():
            yield from parts.decode(content)
