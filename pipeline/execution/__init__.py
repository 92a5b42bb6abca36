"""The driver, its work queue and worker pool, and clusters."""
