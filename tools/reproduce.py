"""Run the shipped studies into runs/, and copy their tables and figures to results/.

`python tools/reproduce.py [NAME...]` resumes where it stopped.
"""

import contextlib
import shutil
import sys
from pathlib import Path

import pandas as pd
from PIL import Image

import recoup
from recoup import analysis

ROOT = Path(__file__).resolve().parents[1]
RUNS, RESULTS = ROOT / "runs", ROOT / "results"
SOLVED = {"bart_trials_needed", "cswald_power"}


def keep(source: Path, target: Path) -> None:
    """Copy a report's tables and figures, at a size that suits a repository."""
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir(parents=True)
    for path in (*source.glob("*.txt"), *source.glob("tables/*.md")):
        if path.stem != "verdicts_by_cell":
            shutil.copy(path, target)
    for path in (*source.glob("*.csv"), *source.glob("tables/*.csv")):
        pd.read_csv(path).to_csv(target / path.name, index=False, float_format="%.5g")
    for path in source.glob("figures/*.png"):
        Image.open(path).convert("RGB").quantize(128, dither=Image.Dither.NONE).save(
            target / path.name, optimize=True
        )


def cswald_example(folder: Path) -> None:
    """One replicate, printed and drawn as the vignette does its single fit."""
    with contextlib.chdir(ROOT):  # its summary names the folder
        recoup.replay(folder.relative_to(ROOT), fit="as_published", out=folder / "example")
    keep(folder / "example", RESULTS / folder.name / "example")


def berm_examples(folder: Path) -> None:
    """One data set of each of the vignette's designs, under both models."""
    study = recoup.Study.from_file(ROOT / "studies" / "berm.toml")
    data = recoup.simulate(study, replicates=1)
    for name, p, trials in (("design_1", 0.4, 200), ("design_2", 0.93, 400)):
        irts = data.query(f"p == {p} and trials == {trials} and fixed_counts")[["irt"]]
        berm, biexponential = (
            recoup.fit(m, irts, method="mle", seed=study.seed) for m in ("berm", "biexponential")
        )
        berm.against(biexponential).write_report(folder / name)
        keep(folder / name, RESULTS / folder.name / f"example_{name}")


def calibration_of_all(folder: Path) -> None:
    """A report tests each cell at 5%, so one of many may fail by chance. Here all share 1%."""
    cube = recoup.load(folder)
    table = analysis.calibration(cube, false_alarm=0.01 / cube.sizes["generator"])
    table.to_csv(RESULTS / folder.name / "family_wise.csv", index=False, float_format="%.5g")


EXTRAS = {"cswald_vignette": cswald_example, "berm": berm_examples, "calibration": calibration_of_all}


def main() -> None:
    for name in sys.argv[1:] or sorted(path.stem for path in (ROOT / "studies").glob("*.toml")):
        study, folder = recoup.Study.from_file(ROOT / "studies" / f"{name}.toml"), RUNS / name
        recoup.run(study, out=folder, progress=True)
        if name in SOLVED:
            recoup.solve(study, out=folder, progress=True)
        keep(folder, RESULTS / name)
        if name in EXTRAS:
            EXTRAS[name](folder)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("Stopped. `make reproduce` goes on from here.")
