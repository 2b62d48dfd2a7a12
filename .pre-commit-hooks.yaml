- id: lrviz
  name: lrviz audit
  description: Find training configs that would crash, ruin the run or be ignored.
  # The whole repository, since an edit to a base changes every config that builds on it.
  entry: lrviz audit
  pass_filenames: false
  language: python
  types_or: [yaml, python]
