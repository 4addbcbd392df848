"""Other tools' files, and gemmprof's own, read into runs."""
