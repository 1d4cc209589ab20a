"""A fitted model as code for other systems: the pieces of one SQL query, and a SAS DATA step."""
