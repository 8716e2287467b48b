"""Python source to typed IR, for both levels of the language.

The translator is one object in layers: `TranslatorState`, `Expressions`, `Subscripts`, `Conditions`, `Comparisons`,
`Inlining`, `Iteration`, `Reductions`, `Records`, `Members`, `Launches`, `LibraryCalls`, `Calls`, `Assignments`,
`Statements`, `Patterns`, `Loops`.
"""
