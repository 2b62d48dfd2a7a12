"""Reads a shell script as bash would, and lists the programs that it starts. Nothing is run."""
