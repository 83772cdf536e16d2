# Worker jobs on Grid Engine. Run this on a login node, or inside a small job of its own:
#
#   recoup run study.toml --cluster sge.yaml
#
# recoup submits the jobs, replaces those that end, and cancels them when it exits.

recoup:
  jobs: 10  # kept queued or running at any time

# dask-jobqueue's settings, so those that your site documents for Dask work here too.
jobqueue:
  sge:
    name: recoup
    cores: 1  # for each job, which runs one fit on each
    memory: 4GB  # for each job; most studies need under 1 GB a core
    walltime: "02:00:00"  # workers retire shortly before it, so it must exceed the longest fit
    # queue: all.q
    # project: my-project
    # SGE learns of neither `cores` nor `memory` from the lines above. Ask for them in your site's words:
    resource-spec: h_vmem=4G  # for each core
    # Further #$ lines; -V passes your environment on. For more cores, add one such as "-pe smp 8".
    job-extra-directives: ["-V"]

    # Shell lines that run before the worker starts, such as ["module load python"].
    job-script-prologue: []
    # python: /path/to/venv/bin/python  # by default the one that runs recoup

    # interface: ib0  # the network between the login node and the compute nodes
    # scheduler-options: {host: login1, port: 8786}  # where the login node differs, or has a firewall

    # The compute nodes must see both of these folders.
    # shared-temp-directory: ~/.cache/recoup  # for this run's TLS keys, which only you can read
    # log-directory: ~/recoup-logs  # by default logs/ in the results folder
