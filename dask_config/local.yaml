# This machine's cores, which is also what `recoup run` uses without --cluster.
#
#   recoup run study.toml --cluster local.yaml

recoup:
  workers: null  # fits at once; null is one for each CPU that this process may use
