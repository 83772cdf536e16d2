"""The results of a run as they come in, in memory or on their way to a folder."""

import os
import time
from collections.abc import Iterable

from recoup.store.blocks import Block
from recoup.store.folder import Folder
from recoup.store.inventory import Inventory
from recoup.store.plan import Plan

# Parts get rarer as a run gets older: a kill costs at most a tenth of it, and an hour makes 70 files.
_SHARE_AT_RISK, _SHORTEST_PAUSE, _LONGEST_PAUSE = 0.1, 1.0, 300.0
_LARGEST_PART_BYTES = 32 * 2**20


class Results:
    def __init__(self, out: str | os.PathLike[str] | None) -> None:
        self.folder = None if out is None else Folder(out)
        self.plan = self.folder.recorded_plan() if self.folder else None
        self.inventory = Inventory()
        self._unsaved: list[Block] = []
        self._unsaved_bytes = 0
        self._start = self._saved_at = time.monotonic()
        self._is_read = False

    def record(self, plan: Plan) -> None:
        self.plan = plan
        if self.folder:
            self.folder.record(plan)
            if not self._is_read:
                self.refresh()

    def refresh(self) -> None:
        """Take stock again, as other runs may share the folder."""
        self.inventory, self._is_read = Inventory(self.blocks()), True
        if self.folder:
            self.folder.set_damaged_aside()

    def blocks(self) -> Iterable[Block]:
        self.save()
        return self.folder.parts() if self.folder else self._unsaved

    def add(self, blocks: list[Block]) -> None:
        self._unsaved += blocks
        for block in blocks:
            self.inventory.add(block)
            self._unsaved_bytes += block.values.nbytes

    def save_if_due(self) -> None:
        now = time.monotonic()
        pause = min(max(_SHARE_AT_RISK * (now - self._start), _SHORTEST_PAUSE), _LONGEST_PAUSE)
        if now - self._saved_at >= pause or self._unsaved_bytes >= _LARGEST_PART_BYTES:
            self.save()

    def save(self) -> None:
        if self.folder and self._unsaved:
            self.folder.add(self._unsaved)
            self._unsaved, self._unsaved_bytes, self._saved_at = [], 0, time.monotonic()
