# What the conformance suite cannot pass on 2026-07-28. It counts a warning as a failure.
# `scenario:check` excuses one check and leaves the scenario's others in force.
server:
  # No prompts capability.
  - caching:sep-2549-prompts-list-caching-hints
  - input-required-result-non-tool-request
  - prompts-get-embedded-resource
  - prompts-get-simple
  - prompts-get-with-args
  - prompts-get-with-image
  - prompts-list

  # No resources capability: files are reached through tools.
  - caching:sep-2549-resources-list-caching-hints
  - caching:sep-2549-resources-templates-list-caching-hints
  - resources-list
  - resources-read-binary
  - resources-read-text
  - resources-templates-read
  - sep-2164-resource-not-found

  # No completions capability: there are no prompts or resources to complete.
  - completion-complete

  # Needs a tool with an x-mcp-header annotation, and none has one.
  - http-custom-header-server-validation

  # Each calls a fixture tool named test_input_required_result_*.
  - input-required-result-basic-elicitation
  - input-required-result-basic-list-roots
  - input-required-result-basic-sampling
  - input-required-result-capability-check
  - input-required-result-ignore-extra-params
  - input-required-result-missing-input-response
  - input-required-result-multi-round
  - input-required-result-multiple-input-requests
  - input-required-result-request-state
  - input-required-result-result-type
  - input-required-result-tampered-state

  # Needs the fixture tool json_schema_2020_12_tool.
  - json-schema-2020-12

  # Needs the fixture tools test_missing_capability, test_streaming_elicitation and test_logging_tool.
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  - server-stateless:sep-2575-missing-capability-http-400
  - server-stateless:sep-2575-http-server-no-independent-requests-on-stream
  - server-stateless:sep-2575-server-no-log-without-loglevel

  # Needs the fixture tool test_trigger_tool_change. Here only a reload changes the tools.
  - server-stateless:sep-2575-server-sends-tools-list-changed-on-subscription

  # No tasks extension.
  - tasks-capability-negotiation
  - tasks-dispatch-and-envelope
  - tasks-lifecycle
  - tasks-mrtr-composition
  - tasks-mrtr-input
  - tasks-request-headers
  - tasks-request-state-removal
  - tasks-required-task-error
  - tasks-wire-fields

  # Each calls a fixture tool named test_*, and expects its canned behaviour.
  - tools-call-audio
  - tools-call-embedded-resource
  - tools-call-error
  - tools-call-image
  - tools-call-mixed-content
  - tools-call-simple-text
  - tools-call-with-progress
