"""`acklake serve`: the watcher, and the tasks of the DAGs on their schedules, without Airflow."""
