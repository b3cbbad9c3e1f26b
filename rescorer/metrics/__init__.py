"""Word error rate and significance."""
