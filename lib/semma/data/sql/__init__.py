"""SQL building blocks: clauses, expressions and timestamps."""
