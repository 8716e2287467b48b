"""The language's typing rules: what expressions evaluate to, promotion, operators and indexing."""
