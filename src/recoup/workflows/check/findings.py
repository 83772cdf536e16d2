"""What a check has found."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Level = Literal["ok", "note", "warning", "FAILED"]


class Finding(NamedTuple):
    level: Level
    text: str


@dataclass(frozen=True)
class Checked:
    sections: dict[str, list[Finding]]

    @property
    def failures(self) -> list[str]:
        return [text for found in self.sections.values() for level, text in found if level == "FAILED"]

    @property
    def ok(self) -> bool:
        return not self.failures

    def __repr__(self) -> str:
        lines = []
        for title, found in self.sections.items():
            indented = (f"  {level:<8} " + text.replace("\n", "\n" + " " * 11) for level, text in found)
            lines += [title, *indented, ""]
        return "\n".join(
            [*lines, "No check failed." if self.ok else f"{len(self.failures)} check(s) failed."]
        )
