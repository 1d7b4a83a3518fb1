//! The failure codes of the `fs` tools.

pub const ESCAPE: &str = "WORKSPACE_ESCAPE_FORBIDDEN";
pub const INVALID: &str = "VALIDATION_ERROR";
pub const IO: &str = "IO_ERROR";
pub const OS_DENIED: &str = "PERMISSION_DENIED";
pub const DENIED: &str = "POLICY_DENIED";
pub const APPROVAL: &str = "APPROVAL_REQUIRED";
pub const LIMIT: &str = "LIMIT_EXCEEDED";
pub const NO_AUDIT: &str = "AUDIT_UNAVAILABLE";
pub const INTERNAL: &str = "INTERNAL_ERROR";
