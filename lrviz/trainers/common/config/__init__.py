"""What every trainer uses to read a config: typed reads, facts, the length and a resume."""
