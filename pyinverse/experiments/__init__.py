"""The papers' data and experiments, the demo, and timing."""
