"""The HTML page and the plot style."""
