"""The environment's side: spaces, stepping and true transitions."""
