"""The points scorecard: a few inputs, cut into bands that are worth whole points."""
