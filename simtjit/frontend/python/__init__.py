"""Python source to typed IR, for both levels of the language.

The translator is one object in layers: `TranslatorState`, `Expressions`, `Conditions`, `Inlining`, `Launches`, `Calls`,
`Statements`, `Loops`.
"""
