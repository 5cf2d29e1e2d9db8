"""One module for each group of commands. They import the API on use, so `--help` is instant."""
