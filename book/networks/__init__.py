"""The runs behind the page on networks. Their results are in book/results.

Each of `regression`, `coverage`, `classifiers` and `sine` is one part of the study. A part takes
its data from `datasets`, trains networks by `training`, scores the report and the `rivals` on
`points`, and stores its progress through `steps`.
"""
