//! HCL1, the syntax of agent config.
