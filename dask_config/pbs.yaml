# Worker jobs on PBS Pro, OpenPBS or Torque. Run this on a login node, or inside a small job of its own:
#
#   recoup run study.toml --cluster pbs.yaml
#
# recoup submits the jobs, replaces those that end, and cancels them when it exits.

recoup:
  jobs: 10  # kept queued or running at any time

# dask-jobqueue's settings, so those that your site documents for Dask work here too.
jobqueue:
  pbs:
    name: recoup
    cores: 8  # for each job, which runs one fit on each
    memory: 8GB  # for each job; most studies need under 1 GB a core
    walltime: "02:00:00"  # workers retire shortly before it, so it must exceed the longest fit
    # queue: workq
    # account: my-project
    # resource-spec: nodes=1:ppn=8,mem=8gb  # for Torque; the default is PBS Pro's select statement
    job-extra-directives: ["-V"]  # further #PBS lines; -V passes your environment on

    # Shell lines that run before the worker starts, such as ["module load python"].
    job-script-prologue: []
    # python: /path/to/venv/bin/python  # by default the one that runs recoup

    # interface: ib0  # the network between the login node and the compute nodes
    # scheduler-options: {host: login1, port: 8786}  # where the login node differs, or has a firewall

    # The compute nodes must see both of these folders.
    # shared-temp-directory: ~/.cache/recoup  # for this run's TLS keys, which only you can read
    # log-directory: ~/recoup-logs  # by default logs/ in the results folder
