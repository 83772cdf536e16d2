"""Joining the folders of shards that shared no disk."""

import os
from collections.abc import Sequence

from recoup.errors import RecoupError
from recoup.store.folder import Folder


def merge(out: str | os.PathLike[str], sources: Sequence[str | os.PathLike[str]]) -> None:
    """Copy the results of one study from several folders into `out`. The sources stay as they are."""
    if not sources:
        raise RecoupError("give at least one folder to merge")
    target, folders = Folder(out), [Folder(source) for source in sources]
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
