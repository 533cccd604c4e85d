use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

/// An HTTP server for checks to probe, which notes the path of every request. It lasts as long as the test process.
pub struct Endpoint {
    pub port: u16,
    paths: Arc<Mutex<Vec<String>>>,
}

impl Endpoint {
    #[expect(clippy::disallowed_methods, reason = "a test has no supervision tree")]
    pub fn start() -> Self {
        let (listener, paths) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<String>>>::default());
        let endpoint = Self { port: listener.local_addr().unwrap().port(), paths: paths.clone() };
        std::thread::spawn(move || {
            for mut caller in listener.incoming().flatten() {
                let head: Vec<_> =
                    BufReader::new(&caller).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
                paths.lock().unwrap().extend(head.first().and_then(|line| line.split(' ').nth(1)).map(str::to_owned));
                _ = caller.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
            }
        });
        endpoint
    }

    /// How many requests have come for `path`.
    pub fn probes(&self, path: &str) -> usize {
        self.paths.lock().unwrap().iter().filter(|seen| *seen == path).count()
    }
}
