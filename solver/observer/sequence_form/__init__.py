"""An observer game unrolled under a memory, and best responses on it."""
