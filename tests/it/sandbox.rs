//! What confines a command: its view of the host, its limits, and the weaker tiers.
