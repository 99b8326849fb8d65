"""Reading class labels out of PAULA's features."""
