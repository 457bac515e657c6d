"""One incident: what the lake knows of it, and the words in which the terminal and the dashboard tell that."""
