"""Pictures: numbers in, a Matplotlib axes drawn on and returned."""
