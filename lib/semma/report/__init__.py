"""Charts, tables and words, and the page that holds them. Nothing here computes a statistic."""
