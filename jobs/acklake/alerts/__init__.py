"""What each channel has not been told yet, and telling it. No JVM."""
