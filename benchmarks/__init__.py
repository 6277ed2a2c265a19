"""Speed and quality measurements. `docs/speed.md` and `docs/results.md` have their figures."""
