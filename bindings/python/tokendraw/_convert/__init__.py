"""From what users pass to the plain values that the extension takes."""
