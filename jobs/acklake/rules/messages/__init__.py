"""The rules on messages that were read, from the servers or from their files."""
