"""What every layer uses: errors, notes, units, files, random streams, the timeline and folders of results."""
