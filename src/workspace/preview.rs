//! What an agent could do, without doing it.
