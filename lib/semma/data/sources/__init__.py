"""The sources as typed tables, and what each covers."""
