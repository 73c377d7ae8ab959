"""Reports, and what is made of them: comparisons, pages and timelines."""
