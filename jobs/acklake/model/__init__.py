"""What every stage agrees on. Nothing here reads or writes."""
