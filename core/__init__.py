"""What every stage agrees on: tables, scales, queries, files and errors."""
