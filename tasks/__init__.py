"""A module for each benchmark. Importing one registers its SeqIO tasks, and reads no data."""
