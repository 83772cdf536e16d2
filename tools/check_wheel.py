"""Build the wheel, install it in a fresh environment, and run a shipped study from an empty folder.

`python tools/check_wheel.py git+URL` tries that source instead.
"""

import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        environment, wheels, empty = (Path(scratch, name) for name in ("environment", "wheels", "empty"))
        empty.mkdir()
        venv.create(environment, with_pip=True)

        def run(program: str, *arguments: object) -> None:
            subprocess.run([environment / "bin" / program, *map(str, arguments)], cwd=empty, check=True)

        pip = ("pip", "--quiet", "--disable-pip-version-check")
        if len(sys.argv) == 1:
            run(*pip, "wheel", "--no-deps", "--wheel-dir", wheels, ROOT)
        run(*pip, "install", *(sys.argv[1:] or wheels.glob("*.whl")))
        assert list(environment.glob("lib/*/site-packages/recoup/py.typed")), "py.typed is missing"
        run("recoup", "new", "study", "demo.toml", "--from", "demo")
        run("recoup", "run", "demo.toml", "--replicates", 20)
        run("recoup", "cluster-file", "local")
        assert (empty / "runs/demo/report.html").is_file(), "the run wrote no report"


if __name__ == "__main__":
    main()
