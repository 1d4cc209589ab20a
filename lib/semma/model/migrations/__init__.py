"""Conversions of models that earlier releases stored. No other module knows of old formats."""
