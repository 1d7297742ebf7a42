"""Problems in time."""
