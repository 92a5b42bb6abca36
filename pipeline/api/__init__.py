"""From a workflow to a study directory, and back."""
