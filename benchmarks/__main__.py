"""python -m benchmarks [NAMES]: time the named tables or rows, by default all, and print Markdown."""

import argparse
import importlib.metadata
import os
import platform
import re
import tempfile
import warnings
from pathlib import Path

PACKAGES = ("numpy", "scipy", "numba", "pymc", "nutpie", "numpyro", "jax", "ssm-simulators")


def one_thread() -> None:
    """Idle threads of a pool spin, which would count as work. This must precede the imports of libraries."""
    for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    found = (package for name in PACKAGES for package in importlib.metadata.distributions(name=name))
    versions = ", ".join(f"{package.name} {package.version}" for package in found)
    system = f"{platform.system()}, Python {platform.python_version()}"
    return f"CPU time on one thread of {named[1] if named else platform.machine()}. {system}, {versions}."


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help="a table (fits), or one of its rows (fits/bart_4par)")
    parser.add_argument("--list", action="store_true", help="show the names of all rows")
    parser.add_argument("--data-sets", type=int, help="in place of each row's own number")
    parser.add_argument("--warm", action="store_true", help="use the usual caches of compiled code")
    options = parser.parse_args()
    one_thread()
    with tempfile.TemporaryDirectory() as caches:
        if not options.warm:
            os.environ["RECOUP_CACHE_DIR"] = f"{caches}/recoup"
            os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={caches}/pytensor"
        from benchmarks import fits, maxima, overheads, precision, scaling, simulators

        tables = [module.TABLE for module in (fits, precision, maxima, simulators, scaling, overheads)]
        rows = [f"{table.name}/{row}" for table in tables for row in table.rows]
        if options.list:
            print("\n".join(rows))
            return
        if unknown := set(options.names) - {*rows, *(table.name for table in tables)}:
            parser.error(f"no table or row is named {', '.join(sorted(unknown))}; see --list")
        warnings.filterwarnings("ignore", module="pytensor")
        print(describe_machine())
        for table in tables:
            whole = not options.names or table.name in options.names
            if chosen := [row for row in table.rows if whole or f"{table.name}/{row}" in options.names]:
                table.show(chosen, options.data_sets)


if __name__ == "__main__":
    main()
