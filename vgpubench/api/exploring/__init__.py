"""`explore`: from a model and a budget to the best way to share the lab's GPU."""
