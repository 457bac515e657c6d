"""Which servers make one cluster, what the lake calls it, and whether all of it was seen."""
