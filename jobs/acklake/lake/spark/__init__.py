"""The JVM, and the Delta tables as Spark writes them."""
