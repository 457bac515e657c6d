"""Text as people save it and as they read it. Nothing here knows of NATS."""
