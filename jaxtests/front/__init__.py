"""The command line, configs and reports."""
