# Each policy that a server started with, reloaded or refused to reload.
select(.kind == "start" or .kind == "reload")
| {time, kind, outcome, trial, policy, sources: [.policy_sources[]?.name], error}
| with_entries(select(.value != null))
