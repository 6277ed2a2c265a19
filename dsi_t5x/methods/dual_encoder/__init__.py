"""The paper's rival: a T5 encoder that embeds queries and documents, with exact search."""
