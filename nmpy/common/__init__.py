"""Exceptions, array aliases, the thread count and the user cache, which every layer may import."""
