// builtin:allow-all. Everything in the roots, secrets included: no guard lies on top.

@id("allow-all")
permit (principal, action, resource);
