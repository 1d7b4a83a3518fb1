# Calls by agent and outcome. Run it with jq -n.
reduce (inputs | select(.kind == "call")) as $call ({}; .[$call.agent][$call.outcome] += 1)
