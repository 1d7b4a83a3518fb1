// An example: a reviewer reads the code and its history, and writes only notes in reviews/.
// It narrows another policy:  --policy builtin:default --policy reviewer.cedar

@id("reviewer-writes-notes")
@reason("A reviewer changes no code. Put your notes in reviews/, as Markdown.")
forbid (principal, action in Action::"change", resource is Entry)
unless { resource.path like "/reviews/*" && (resource.kind == "directory" || resource.extension == "md") };

@id("reviewer-keeps-notes")
@reason("Earlier reviews stay on file.")
forbid (principal, action == Action::"delete", resource);

@id("reviewer-reads-history")
@reason("Only git log, show, diff, blame and status may run, without a shell.")
forbid (principal, action == Action::"execute", resource)
unless { resource.program == "git" && ["log", "show", "diff", "blame", "status"].contains(resource.first_arg) };

@id("reviewer-stays-offline")
@reason("A review needs no network.")
forbid (principal, action == Action::"connect", resource);

@id("reviewer-needs-no-secrets")
@reason("A review needs no secret's value. Name the file and the line in your notes.")
forbid (principal, action in [Action::"read", Action::"reveal"], resource)
when { action == Action::"reveal" || context.for_command };
