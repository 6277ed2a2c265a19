"""Generated queries: a T5 writes them, and they become a task of the mixture."""
