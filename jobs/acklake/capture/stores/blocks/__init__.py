"""The block files of a stream, with their checksums and compression."""
