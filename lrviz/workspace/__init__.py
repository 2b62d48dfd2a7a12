"""What surrounds a config on disk, read and never run. Knows no trainer."""
