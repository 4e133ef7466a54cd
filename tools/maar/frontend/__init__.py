"""What the command line and the web view both show and do. It prints nothing."""
