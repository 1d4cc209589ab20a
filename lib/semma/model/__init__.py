"""A study's model: its pipeline, training, reason codes and storage."""
