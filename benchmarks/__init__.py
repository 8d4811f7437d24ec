"""`make bench`: the RedHerring paper's experiments and Kipper's targets, beside their baselines."""
