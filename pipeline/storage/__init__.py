"""The record store, the batch format, locks and atomic writes."""
