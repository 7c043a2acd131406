"""What the LQ plant and its agents say to each other. Every array has a row for each replica.

The plant sends all agents `(x1, u1, beacon)`: system 1's state, agent 1's previous input (None in the first
step and under `input = "inferred"`), and agent 1's last beacon or None. Each is also sent the states of its
own known systems, or None. An agent answers `(action, report)`, where `report` is None or a dict:

| Key      | Goes to      | Holds |
|----------|--------------|-------|
| LEDGER   | the recorder | the bytes of an int64 array with the columns below, whenever it has changed |
| SNAPSHOT | the recorder | one array for each name in SNAPSHOT_PARTS, at the recorded steps |
| BEACON   | every agent  | the replicas concerned, and agent 1's belief in them |
"""

LEDGER, SNAPSHOT, BEACON = "ledger", "snapshot", "beacon"

GAIN_HASH, EPISODE_START, EPISODES, EXHAUSTED = range(4)
LEDGER_COLUMNS = 4

SNAPSHOT_PARTS = ("sample", "gain", "mean", "spread", "estimate")
