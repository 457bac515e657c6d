"""The figures that the terminal, the report, the dashboard and the metrics show. Each is computed here alone."""
