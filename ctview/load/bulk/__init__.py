"""The cache and the worker pool, for large inputs."""
