"""Memory, and the model of the environment."""
