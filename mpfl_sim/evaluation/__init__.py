"""The one way from a model to a time: runs, searches, and the workers and stores that serve them."""
