"""The clients that write to a drill's stream and read it back."""
