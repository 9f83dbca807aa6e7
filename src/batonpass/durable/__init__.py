"""Runs that survive a crash: the stores of their journals, and the workers that run them."""
