"""Score a job's backlog on Ray Data."""
