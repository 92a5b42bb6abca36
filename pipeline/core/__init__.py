"""The interfaces between the runner and the studies; settings and the registry."""
