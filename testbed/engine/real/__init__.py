"""What a modelled NIC does for each frame of a real program."""
