"""One module per verb. The command line only parses arguments for these and prints results."""
