"""What surrounds a config: the command, the files it reads, the installed code. No trainer."""
