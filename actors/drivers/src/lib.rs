//! Ways to run a task, and the keeper that outlives the agent.
