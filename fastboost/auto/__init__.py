"""One call from a raw table and a time limit to an ensemble."""
