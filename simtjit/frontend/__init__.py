"""Python source to typed IR, for both levels of the language.

The translator is one object in layers: `Context`, `Expressions`, `Inlining`, `Launches`, `Calls`,
`Statements`, `Loops`.
"""
