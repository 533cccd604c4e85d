//! Pure decisions: what to place, where, and the next step of a deployment.
