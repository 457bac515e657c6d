"""What the tasks of the DAGs and of `serve` do. Nothing here imports Airflow, which may be in another Python."""
