"""`compare`: the runs of all methods on one problem, and the distances between them."""
