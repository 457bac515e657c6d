"""The histories of fault tests, from Jepsen or from a drill."""
