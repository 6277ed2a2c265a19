"""Speed and quality measurements. `docs/results.md` has their method and figures."""
