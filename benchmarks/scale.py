"""Time, memory and files of `recoup run`, report included, for 100,000 and 1,000,000 cheap fits.

python benchmarks/scale.py [--fits 100000 1000000]
"""

import argparse
import contextlib
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

CELLS = 10
STUDY = f"""
seed = 1
[generate]
model = "exponential"
truth = {{ w = "uniform(0.5, 2)" }}
[grid]
trials = {[20 + 5 * cell for cell in range(CELLS)]}
[fit.mle]
method = "mle"
"""


def memory_of(process):
    """The resident memory of a process and all below it, so shared libraries count once for each."""
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        for member in (process, *process.children(recursive=True)):
            total += member.memory_info().rss
    return total


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(fits):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "study.toml").write_text(STUDY)
        command = [sys.executable, "-m", "recoup", "run", f"{folder}/study.toml", "--out", f"{folder}/out"]
        start, cpu, peak = time.perf_counter(), cpu_seconds(), 0
        process = psutil.Popen([*command, "--replicates", str(fits // CELLS)], stdout=subprocess.DEVNULL)
        while process.poll() is None:
            peak = max(peak, memory_of(process))
            time.sleep(0.05)
        if process.returncode:
            sys.exit(process.returncode)
        sizes = [path.stat().st_size for path in Path(folder, "out").rglob("*") if path.is_file()]
        return time.perf_counter() - start, cpu_seconds() - cpu, peak / 1e9, len(sizes), sum(sizes) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, nargs=2, default=[100_000, 1_000_000])
    small, large = parser.parse_args().fits
    measure(100)  # fills the compile cache
    rows = {fits: measure(fits) for fits in (small, large)}
    print("     fits  seconds  CPU seconds  peak GB  files  disk MB")
    for fits, row in rows.items():
        print("{:9,}  {:7.1f}  {:11.1f}  {:7.2f}  {:5}  {:7.0f}".format(fits, *row))
    print(f"{large / small:g} times the fits took {rows[large][0] / rows[small][0]:.1f} times as long.")


if __name__ == "__main__":
    main()
