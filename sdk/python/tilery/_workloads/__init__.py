"""What the commands and sweeps run: a workload spec, and the models that it can name."""
