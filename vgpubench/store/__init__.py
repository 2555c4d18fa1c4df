"""Records on disk, and imports of MLPerf's results."""
