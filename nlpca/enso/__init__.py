"""What is particular to El Niño and La Niña: their indices and their events."""
