"""What reads deep trees on the device."""
