"""Judges on vLLM: start a server, check one, and score through it."""
