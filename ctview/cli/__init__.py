"""The command line: commands, their options, standard streams and exit statuses."""
