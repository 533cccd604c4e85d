//! Job files go in, and pictures of the cluster come out.

mod deployments;
mod lab;
mod placement;
mod properties;
mod recovery;
