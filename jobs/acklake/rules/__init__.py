"""The rules for snapshots, probes and store files: plain Python, which `run` has Spark apply and `check` calls."""
