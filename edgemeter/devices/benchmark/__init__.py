"""Plans a benchmark, times and scores files on a device, and stores the results."""
