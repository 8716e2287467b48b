"""The vendor's libraries, built from the registry's operations."""
