"""Named data sets, and collections of them."""
