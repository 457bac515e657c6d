"""The watcher: looks at a cluster every second, and keeps what is worth landing."""
