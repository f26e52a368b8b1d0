"""Every option, declared once for the Python functions and the command line."""
