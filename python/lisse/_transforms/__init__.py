"""The transforms on trees. Each flattens its arguments and results, and leaves the work to the extension."""
