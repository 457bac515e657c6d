"""The logs of nats-server, as events."""
