"""What both engines share: the terms of a launch, and how one stops."""
