"""What SeqIO's tasks are made of, and the batches that both runners take from them."""
