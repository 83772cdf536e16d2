"""Cluster files and job scripts. Only SLURM's are ever submitted, in test_slurm.py."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from recoup import RecoupError
from recoup.execution.batch_systems import SYSTEMS
from recoup.execution.cluster_file import LocalCluster, read_cluster_file

EXAMPLES = Path(__file__).parents[2] / "dask_config"
DIRECTIVES = {
    "slurm": ["#SBATCH --cpus-per-task=8", "#SBATCH --mem=8G", "#SBATCH -t 02:00:00"],
    "pbs": ["#PBS -l select=1:ncpus=8:mem=7630MB", "#PBS -l walltime=02:00:00"],
    "sge": ["#$ -l h_vmem=4G", "#$ -l h_rt=02:00:00"],
    "lsf": ["#BSUB -n 8", "#BSUB -W 02:00"],
}


@pytest.mark.parametrize("name", SYSTEMS)
def test_each_example_gives_a_job_script(name):
    cluster, key = read_cluster_file(EXAMPLES / f"{name}.yaml"), Path("/my keys/$(id);key.pem")
    script = cluster.script("tls://127.0.0.1:1", "worker-1", {"--tls-key": key})
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    assert set(DIRECTIVES[name]) <= set(script.splitlines())
    words = shlex.split(script.strip().splitlines()[-1])
    after = dict(zip(words, [*words[1:], None]))
    assert (after["--tls-key"], after["--protocol"], after["--lifetime"]) == (str(key), "tls", "6900s")
    assert (after["--nthreads"], after["--dashboard-address"]) == (
        str(cluster.settings["cores"]),
        "127.0.0.1:0",
    )


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_examples_commented_settings_are_valid(name, tmp_path):
    text = re.sub(r"^    # ([a-z-]+: )", r"    \1", (EXAMPLES / f"{name}.yaml").read_text(), flags=re.M)
    (tmp_path / "all.yaml").write_text(text)
    assert read_cluster_file(tmp_path / "all.yaml").scheduler_options == {"host": "login1", "port": 8786}


def test_the_local_example():
    assert read_cluster_file(EXAMPLES / "local.yaml") == LocalCluster(None)


@pytest.mark.parametrize(
    ("name", "typed", "seconds"),
    [
        ("slurm", "2:00:00", 7200),
        ("slurm", "30", 1800),
        ("slurm", "30:15", 1815),
        ("slurm", "1-12", 129_600),
        ("slurm", "1-00:30", 88_200),
        ("pbs", "600", 600),
        ("lsf", "1:30", 5400),
    ],
)
def test_an_unquoted_wall_time_means_what_the_batch_system_means(tmp_path, name, typed, seconds):
    text = f"\ufeffjobqueue:\r\n  {name}:\r\n    cores: 1\r\n    memory: 1GB\r\n    walltime: {typed}\r\n"
    (tmp_path / "c.yaml").write_bytes(text.encode())
    cluster = read_cluster_file(tmp_path / "c.yaml")
    assert (cluster.settings["walltime"], cluster.lifetime + cluster.margin) == (typed, seconds)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("[jobqueue", "not a valid YAML file"),
        ("- 1", "expected lines of `key: value`"),
        ("jobqueue: {slrum: {}}", "Did you mean 'slurm'"),
        ("jobqueue: {slurm: {}, pbs: {}}", "must describe one of"),
        ("jobqueue: {slurm: {memory: 1GB}}", "jobqueue.slurm: cores must be a whole number"),
        ("jobqueue: {slurm: {cores: 1, memory: 8}}", "with its unit"),
        ("jobqueue: {slurm: {cores: 1, cores: 2}}", "'cores' is given twice"),
        ("jobqueue: {slurm: {cores: 1, memory: 8G, waltime: 5}}", "Did you mean 'walltime'"),
        ("jobqueue: {slurm: {cores: 1, memory: 8G, walltime: 2h}}", "walltime must be a time"),
        ("jobqueue: {slurm: {cores: 1, memory: 8G, job_script_prologue: ls}}", "must be a list"),
        ("jobqueue: {slurm: {cores: 1, memory: 8G, scheduler-options: {protocol: tcp}}}", "'protocol'"),
        ("{recoup: {jobs: 0}, jobqueue: {slurm: {cores: 1, memory: 8G}}}", "recoup.jobs must be"),
        ("!!python/object/apply:os.getpid []", "not a valid YAML file"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(RecoupError, match=f"c.yaml: .*{re.escape(message)}"):
        read_cluster_file(tmp_path / "c.yaml")


@pytest.mark.parametrize(
    ("name", "listing"),
    [
        ("pbs", "Job ID\n---\n11.head me q n -- 02:00 Q   -- \n12.head me q n 5 02:00 C 00:01\n"),
        ("sge", "job-ID prior name\n---\n  11 0.5 n me qw 01/04/2027\n  12 0.5 n me Eqw 01/04/2027\n"),
        ("lsf", "11  me  PEND  normal  login\n          node7\n"),
    ],
)
def test_only_queued_and_running_jobs_are_live(name, listing):
    assert re.findall(SYSTEMS[name].listed, listing, re.MULTILINE) == ["11"]
