"""The methods beyond the paper. Each is written as a user's own would be."""
