// What --read-only adds to any policy. builtin:read-only is builtin:default and this.

@id("read-only")
@reason("The gateway is read-only. Describe the change to the user instead.")
forbid (principal, action in [Action::"change", Action::"execute", Action::"connect"], resource);
