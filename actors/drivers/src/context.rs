use std::fmt::Display;
use std::io;

/// The system's errors do not say what they are about.
pub trait Context<T> {
    /// Says what failed, as in "cannot `action`: the cause".
    fn cannot(self, action: impl Display) -> io::Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn cannot(self, action: impl Display) -> io::Result<T> {
        self.map_err(|cause| {
            let cause = cause.into();
            io::Error::new(cause.kind(), format!("cannot {action}: {cause}"))
        })
    }
}
