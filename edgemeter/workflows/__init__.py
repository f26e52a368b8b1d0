"""The public functions, which join the other packages into whole jobs."""
