"""Everything that prints, draws or writes. A module is imported only when its output is wanted."""
