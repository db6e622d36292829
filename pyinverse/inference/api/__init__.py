"""The public calls: their checks and their documentation. They never call each other."""
