//! The machine's Docker engine, and an image of the machine's own BusyBox.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use super::{Agent, Role, can_run, json};

/// Dropping it removes the image, and the containers that were made from it. Make it before any agent.
pub struct Image {
    pub name: String,
    mark: String,
}

/// What a command prints, if it succeeds.
fn output(program: &str, args: &[&str]) -> Option<String> {
    let output = Command::new(program).args(args).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub fn docker(args: &[&str]) -> Option<String> {
    output("docker", args)
}

impl Image {
    /// `None`, and the test is skipped, if there is no Docker.
    pub fn import() -> Option<Self> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let busybox = output("sh", &["-c", "command -v busybox"]).filter(|_| docker(&["version"]).is_some());
        can_run(busybox.is_some(), "Docker and busybox");
        let (busybox, home) = (busybox?, tempfile::tempdir().unwrap());
        let (root, archive) = (home.path().join("root"), home.path().join("image.tar"));
        let libraries = output("ldd", &[&busybox]).unwrap_or_default();
        let libraries = libraries.split_whitespace().filter_map(|word| Some((word, word.strip_prefix('/')?)));
        for (from, to) in libraries.chain([(&*busybox, "bin/busybox")]) {
            fs::create_dir_all(root.join(to).parent().unwrap()).unwrap();
            fs::copy(from, root.join(to)).unwrap();
        }
        for applet in ["sh", "cat", "dd", "httpd", "id", "ps", "sleep"] {
            std::os::unix::fs::symlink("busybox", root.join("bin").join(applet)).unwrap();
        }
        let text = |path: &Path| path.display().to_string();
        output("tar", &["-C", &text(&root), "-cf", &text(&archive), "."]).unwrap();

        let tag = format!("{}-{}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        let image = Self { name: format!("troupe-test:{tag}"), mark: format!("troupe.test={tag}") };
        docker(&["import", "--change", &format!("LABEL {}", image.mark), &text(&archive), &image.name]).unwrap();
        Some(image)
    }

    /// The ids of the containers that were made from it.
    pub fn containers(&self) -> Vec<String> {
        let ids = docker(&["ps", "--all", "--quiet", "--no-trunc", "--filter", &format!("label={}", self.mark)]);
        ids.unwrap_or_default().lines().map(str::to_owned).collect()
    }

    /// A `task` block that runs a shell script.
    pub fn task(&self, name: &str, script: &str, config: &str, more: &str) -> String {
        let (image, args) = (&self.name, json!(["-c", script]));
        format!(
            "task \"{name}\" {{\n driver = \"docker\"\n config {{\n image = \"{image}\"\n command = \"/bin/sh\"\n\
             args = {args}\n {config}\n }}\n resources {{\n cpu = 10\n memory = 32\n }}\n {more}\n}}\n"
        )
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        for id in self.containers() {
            docker(&["rm", "--force", &id]);
        }
        docker(&["rmi", &self.name]);
    }
}

/// Agent config that turns the driver on, with these settings of its plugin.
pub fn with_docker(plugin: &str) -> String {
    format!("client {{ options {{ \"driver.denylist\" = \"\" }} }}\n plugin \"docker\" {{ config {{\n {plugin}\n }} }}")
}

impl Agent {
    /// Like [`Agent::ready`], with the Docker driver.
    pub fn with_docker(plugin: &str) -> Self {
        let mut agent = Self::new("agent", Role::Both);
        agent.configure("10-docker", &with_docker(plugin));
        agent.start();
        agent
    }
}
