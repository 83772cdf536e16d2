import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
import toy

SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/munge
AuthInfo=socket={home}/munge.sock
SlurmUser=root
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
KillWait=2
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
SlurmctldLogFile={home}/slurmctld.log
SlurmdLogFile={home}/slurmd.log
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000 State=UNKNOWN
PartitionName=main Nodes=ALL Default=YES State=UP
"""


class Slurm:
    def ask(self, *command):
        return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.split()

    def jobs(self, states="PENDING,RUNNING"):
        return self.ask("squeue", "--noheader", "--format=%A", f"--states={states}")


def free_ports(count):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def reason_for_no_slurm():
    if not all(map(shutil.which, ("slurmctld", "slurmd", "sbatch", "munged", "mungekey"))):
        return "SLURM is not installed (Debian: slurmctld slurmd slurm-client munge)"
    if os.geteuid() != 0:
        return "SLURM's daemons need root"
    return None


@pytest.fixture(scope="module")
def slurm():
    """A real SLURM of one node and two CPUs, on loopback."""
    if reason := reason_for_no_slurm():
        (pytest.fail if os.environ.get("RECOUP_REQUIRE_SLURM") else pytest.skip)(reason)
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        home.chmod(0o755)  # munged insists that its socket can be reached
        for name in ("state", "spool"):
            (home / name).mkdir()
        host = socket.gethostname().partition(".")[0]
        (home / "slurm.conf").write_text(SLURM_CONF.format(host=host, home=home, ports=free_ports(2)))
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("SLURM_CONF", str(home / "slurm.conf"))

        def start(*command):
            daemon = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            stack.callback(daemon.wait, 60)
            stack.callback(daemon.terminate)
            return daemon.pid

        subprocess.run(["mungekey", "--create", f"--keyfile={home}/munge.key"], check=True)
        files = [f"--{kind}-file={home}/munge.{kind}" for kind in ("key", "pid", "log", "seed")]
        start("munged", "--foreground", f"--socket={home}/munge.sock", *files)
        toy.wait_until((home / "munge.sock").exists)
        daemons = [start("slurmctld", "-D"), start("slurmd", "-D")]
        cluster = Slurm()
        toy.wait_until(lambda: cluster.ask("sinfo", "--noheader", "--format=%T") == ["idle"])
        assert all(address.startswith("127.") for pid in daemons for address in toy.listening_addresses(pid))
        yield cluster
        cluster.ask("scancel", "--partition=main")
        toy.wait_until(lambda: not cluster.jobs("PENDING,RUNNING,COMPLETING"))
