"""The bytes of a part file: a NumPy .npz archive of a JSON index and three flat arrays."""

import hashlib
import io
import json
from collections.abc import Sequence

import numpy as np

from recoup.store.blocks import Block, Layout, Outcome


def name_of(content: bytes) -> str:
    """A part is named by its checksum, so writers never collide and damage always shows."""
    return f"{hashlib.sha256(content).hexdigest()[:32]}.npz"


def encode(blocks: Sequence[Block]) -> bytes:
    layouts: dict[Layout, int] = {}
    listed = [
        (block.key, layouts.setdefault(block.layout, len(layouts)), len(block.replicates), block.outcomes)
        for block in blocks
    ]
    index = json.dumps({"layouts": list(layouts), "blocks": listed}).encode()
    content = io.BytesIO()
    np.savez(
        content,
        index=np.frombuffer(index, np.uint8),
        replicates=np.concatenate([block.replicates for block in blocks]),
        outcomes=np.concatenate([block.outcome_of_row for block in blocks]),
        values=np.concatenate([block.values.ravel() for block in blocks]),
    )
    return content.getvalue()


def decode(content: bytes) -> list[Block]:
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        index = json.loads(archive["index"].tobytes())
        replicates, codes, values = archive["replicates"], archive["outcomes"], archive["values"]
    layouts = [
        Layout(tuple((dimension, tuple(names)) for dimension, names in labels), tuple(variables))
        for labels, variables in index["layouts"]
    ]
    widths = [layout.width for layout in layouts]
    blocks, row, value = [], 0, 0
    for key, layout, count, listed in index["blocks"]:
        rows = slice(row, row := row + count)
        table = values[value : (value := value + count * widths[layout])].reshape(count, widths[layout])
        outcomes = tuple(Outcome(*outcome) for outcome in listed)
        blocks.append(Block(key, layouts[layout], outcomes, replicates[rows], codes[rows], table))
    return blocks
