"""Time: calendars, the axis of a record, pairing two axes, and blocks to hold out."""
