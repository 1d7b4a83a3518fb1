//! Decides logged calls again.
