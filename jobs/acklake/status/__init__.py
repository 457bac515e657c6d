"""What the lake says now: the verdict, its figures and its incidents. No JVM."""
