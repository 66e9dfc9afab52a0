"""Survey data as people keep them."""
