"""What the tasks of the DAGs do. Nothing here imports Airflow, which may be in another Python."""
