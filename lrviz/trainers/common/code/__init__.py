"""What the scripts of several trainers show in the same way."""
