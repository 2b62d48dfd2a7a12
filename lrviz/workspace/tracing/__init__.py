"""The script reader. It follows values through a user's Python code, and runs none of it.

docs/scripts.md says what it follows, and docs/architecture.md how it works.
"""
