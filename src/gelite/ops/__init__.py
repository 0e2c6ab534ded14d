"""The operators, as functions: `ops.Softmax(x, axis=[-1])`.

Each module here declares operators of one family, with their shape rules and references beside
them. It is imported when one of those is first asked for. `gelite.eager` makes the functions.
"""
