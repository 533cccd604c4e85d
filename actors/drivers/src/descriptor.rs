use std::os::fd::AsRawFd;
use std::path::PathBuf;

/// A short name for what is open, which leads nowhere else for as long as it is.
pub fn path_of(opened: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", opened.as_raw_fd()).into()
}
