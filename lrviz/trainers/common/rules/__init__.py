"""The rules that hold for every trainer, each a generator over a Plan."""
