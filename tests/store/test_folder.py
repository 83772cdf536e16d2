import itertools
import json
import tracemalloc

import pytest

import recoup
from recoup import RecoupError, RecoupWarning
from recoup.store import parts, results
from recoup.store.blocks import pack
from recoup.store.folder import Folder
from recoup.store.records import Record


def blocks(*replicates):
    return pack(("0/a", replicate, Record("ok", values={"loglik": replicate})) for replicate in replicates)


@pytest.fixture
def folder(tmp_path, plan_of):
    folder = Folder(tmp_path / "out")
    folder.record(plan_of({}))
    return folder


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:400] + bytes([b[400] ^ 1]) + b[401:]]
)
def test_any_damage_to_a_part_is_noticed(folder, damage):
    folder.add(blocks(1, 2))
    (part,) = folder.parts_path.iterdir()
    part.write_bytes(damage(part.read_bytes()))
    folder.add(blocks(3))
    with pytest.warns(RecoupWarning, match=f"{part.name} is damaged"):
        assert recoup.status(folder.path).series[0].gaps == "1-2"


def test_status_names_the_gaps_among_5000_parts_in_little_memory(folder, plan_of):
    folder.record(plan_of({}, replicates=10_000))
    folder.parts_path.mkdir()
    for first in set(range(1, 10_000, 2)) - {17, 19, 9_999}:
        content = parts.encode(blocks(first, first + 1))
        (folder.parts_path / parts.name_of(content)).write_bytes(content)
    status = recoup.status
    tracemalloc.start()
    (series,) = status(folder.path).series
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (series.ok, series.pending, series.gaps) == (9_994, 6, "17-20, 9999-10000")
    assert peak < 10e6


def test_a_week_long_run_makes_few_files_and_risks_little(tmp_path, monkeypatch):
    now, saved = [0.0], []
    monkeypatch.setattr(results.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(Folder, "add", lambda *_: saved.append(now[0]))
    store, some = results.Results(tmp_path), blocks(1)
    for now[0] in range(0, 7 * 86_400, 20):
        store.add(some)
        store.save_if_due()
    assert len(saved) < 2_100
    assert max(later - earlier for earlier, later in itertools.pairwise(saved)) <= 300


def test_a_damaged_study_record_is_read_from_the_history(folder, plan_of):
    (folder.path / "study.json").write_text('{"format": 1, "ti')
    assert folder.plan() == plan_of({})


def test_another_format_is_refused(folder):
    path = folder.path / "study.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    with pytest.raises(RecoupError, match="have format 2, and this recoup reads format 1"):
        results.Results(folder.path)


@pytest.mark.parametrize("name", ["study.json", "report.html", "figures"])
def test_someone_elses_files_are_not_written_over(tmp_path, plan_of, name):
    (tmp_path / name).write_text('{"format": "mine"}')
    with pytest.raises(RecoupError, match=f"would write over its {name}"):
        Folder(tmp_path).record(plan_of({}))
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"format": "mine"}']


def test_a_cube_that_came_without_its_parts_is_kept(folder, plan_of):
    folder.cube_path.write_text("days of work")
    with pytest.warns(RecoupWarning, match="is now in history"):
        folder.record(plan_of({}, replicates=9))
    assert [path.read_text() for path in folder.path.glob("history/*.nc")] == ["days of work"]
