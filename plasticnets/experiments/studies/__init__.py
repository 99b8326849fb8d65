"""The studies: declarations in `sapin` and `paula`, and the runs that they name beside them."""
