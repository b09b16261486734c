"""Pictures and pages that show what the camera sees and what the detector makes of it."""
