"""FrontierCS 2's paper tasks: a patch to the authors' code, which must beat their reference on every check."""
