# Each call that a person approved or denied: who, and how.
select(.kind == "call" and .approval != null and .approval.status != "pending")
| {time, id, agent, tool, outcome} + (.approval | {status, by, via})
