"""Joining the folders of shards that shared no disk."""

from collections.abc import Sequence

from recoup.errors import RecoupError
from recoup.store.folder import Folder
from recoup.workflows.paths import PathLike


def merge(out: PathLike, sources: Sequence[PathLike]) -> None:
    """Copy the results of one study from several folders into `out`. The sources stay as they are."""
    if not sources:
        raise RecoupError("give at least one folder to merge")
    target, folders = Folder(out), [Folder(source) for source in sources]
    for folder in folders:
        if folder.has_only_cube():
            raise RecoupError(f"{folder.path} has a cube but no parts, so its results cannot be merged")
    plans = [(folder, folder.plan()) for folder in [*([target] if target.recorded_plan() else []), *folders]]
    widest, plan = max(plans, key=lambda pair: (len(pair[1].descriptions), pair[1].replicates))
    for folder, other in plans:
        if not other.descriptions.keys() <= plan.descriptions.keys():
            changes = (
                "; ".join(other.changes_since(plan)[:3]) or "each has cells or fits that the other lacks"
            )
            raise RecoupError(f"{widest.path} and {folder.path} hold different studies: {changes}")
    target.record(plan)
    for folder in folders:
        for content in folder.parts().contents():
            target.add_part(content)
