"""Files in and out. `Reader` and `write_table` serve every command."""
