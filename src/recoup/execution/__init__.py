"""One replicate from truth to summary, and batches of them on local cores or a cluster."""
