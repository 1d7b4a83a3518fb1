// builtin:allow-all. Everything in the roots, secrets included.

@id("allow-all")
permit (principal, action, resource);
