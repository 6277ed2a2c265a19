"""The SeqIO tasks, and a module for each benchmark. Importing one registers its tasks."""
