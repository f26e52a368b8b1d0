"""What a device is and has, and the little that edgemeter sets up there."""
