"""Progressive validation: each row is predicted before it is learned."""
