"""The metrics of prometheus-nats-exporter and nats-surveyor."""
