"""What every stage shares. Nothing here knows the IR."""
