"""What the end-to-end tests share: demo sites, clients, and searches for leaks and leftovers."""
