"""One file a format version. A released one never changes."""
