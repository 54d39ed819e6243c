"""Statistics and figures. They read results, and never train."""
