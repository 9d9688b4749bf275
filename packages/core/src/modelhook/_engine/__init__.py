"""The loop of model turns and tool runs."""
