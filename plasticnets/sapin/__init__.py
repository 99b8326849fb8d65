"""SAPIN: cells that learn from local prediction error and migrate on a grid."""
