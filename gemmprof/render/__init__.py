"""Terminal tables, plots, graphs and HTML."""
