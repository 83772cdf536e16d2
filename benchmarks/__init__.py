"""recoup against tuned peers. docs/performance.md gives the method."""
