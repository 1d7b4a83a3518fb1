# Each file or folder that was created, written or deleted, with its digests.
select(.kind == "call") | {time, id, agent, tool} + .changes[]
