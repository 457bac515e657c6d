"""The inside of `run`: which captures to judge, and the rows that they give."""
