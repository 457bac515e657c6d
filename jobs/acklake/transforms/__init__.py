"""What Spark computes: frames in, frames out."""
