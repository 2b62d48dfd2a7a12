"""The rules that hold for every trainer, and how a problem becomes a finding."""
