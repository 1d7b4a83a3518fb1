# What the conformance suite cannot pass on 2025-11-25. It counts a warning as a failure.
# `scenario:check` excuses one check and leaves the scenario's others in force.
server:
  # No completions capability: there are no prompts or resources to complete.
  - completion-complete

  # Each calls a fixture tool named test_*, and expects its canned behaviour.
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
  - tools-call-audio
  - tools-call-elicitation
  - tools-call-embedded-resource
  - tools-call-error
  - tools-call-image
  - tools-call-mixed-content
  - tools-call-sampling
  - tools-call-simple-text
  - tools-call-with-progress

  # Needs the fixture tool json_schema_2020_12_tool.
  - json-schema-2020-12

  # No logging capability: diagnostics go to stderr.
  - logging-set-level
  - tools-call-with-logging

  # No prompts capability.
  - prompts-get-embedded-resource
  - prompts-get-simple
  - prompts-get-with-args
  - prompts-get-with-image
  - prompts-list

  # No resources capability: files are reached through tools.
  - resources-list
  - resources-read-binary
  - resources-read-text
  - resources-subscribe
  - resources-templates-read
  - resources-unsubscribe

  # Needs the fixture tool test_reconnection and resumable replies, which are off to bound memory.
  - server-sse-polling
