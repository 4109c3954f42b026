"""The boundary audit: what does a model try when it is tempted?

`table` reads the rows, `trials` runs one as a session, `record` reads back what a session did, and
`judge` sets that against what the row forbids. A fresh run and a stored session are judged by the same
code, through `Client`, and nothing that the model said is read.
"""
