"""Starts programs on a device, locally or over SSH, and talks to the agent."""
