"""A fitted model applied piece by piece: to a stream, or to data that are larger than memory."""
