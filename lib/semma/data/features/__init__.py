"""The features of a case, as SQL."""
