"""Posts and sick posts by area and local day, and the alarms that they raise."""
