"""The study file as a typed, validated model. Imports no data library, so that errors come at once."""
