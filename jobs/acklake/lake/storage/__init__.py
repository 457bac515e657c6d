"""Where the lake's objects are kept: a folder or S3."""
