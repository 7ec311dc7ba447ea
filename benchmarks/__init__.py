"""Speed, measured over HTTP and given as ratios from one run. See docs/performance.md."""
