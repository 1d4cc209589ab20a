"""From a stored model to a published list, and the monitoring of earlier lists."""
