"""From files and data frames to cells."""
