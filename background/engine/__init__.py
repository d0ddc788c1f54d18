"""What happens inside a worker: the start, execute and finish steps of a run."""
