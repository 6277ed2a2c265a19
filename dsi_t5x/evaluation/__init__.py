"""The measures that both runners report."""
