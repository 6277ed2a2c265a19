"""Makes more to train on: generated queries, and hard negatives with a teacher's scores."""
